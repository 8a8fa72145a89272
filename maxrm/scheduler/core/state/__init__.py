"""The state part of the core."""
