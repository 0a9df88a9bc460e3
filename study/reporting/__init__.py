"""Writing what a user reads."""
