"""The admin part of the core."""
