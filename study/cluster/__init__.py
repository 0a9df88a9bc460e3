"""Reaching a cluster that `ray up` made, and what runs on its head."""
