"""A pool's configuration, keys and reports."""
