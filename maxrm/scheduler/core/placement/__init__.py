"""The placement part of the core."""
