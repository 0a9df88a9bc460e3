"""Reaching a cluster's head from a laptop, and what runs there."""
