"""The caller's own workstation and desktop."""
