"""The reservations part of the core."""
