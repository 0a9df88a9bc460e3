"""The ledger, its upgrades, and the results table that is derived from it."""
