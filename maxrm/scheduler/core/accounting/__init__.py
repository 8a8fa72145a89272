"""The accounting part of the core."""
