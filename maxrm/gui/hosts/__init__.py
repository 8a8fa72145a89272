"""The Hosts view."""
