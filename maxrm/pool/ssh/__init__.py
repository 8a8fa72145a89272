"""Reaches hosts with the caller's own OpenSSH client. Begin with `routes.py`."""
