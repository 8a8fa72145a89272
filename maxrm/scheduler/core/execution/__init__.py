"""The execution part of the core."""
