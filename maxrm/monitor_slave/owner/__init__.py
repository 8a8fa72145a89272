"""Decides whether the owner is using the host."""
