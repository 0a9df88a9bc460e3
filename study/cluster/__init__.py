"""Working on a cluster: reaching its head, what runs there, and its nodes."""
