"""The queue part of the core."""
