"""The functions that answer queries and prepare changes for the core."""
