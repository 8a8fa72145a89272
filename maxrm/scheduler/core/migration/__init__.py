"""The migration part of the core."""
