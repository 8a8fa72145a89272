"""The Submit view."""
