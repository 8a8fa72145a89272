"""Reaches hosts, and relays the bytes of terminals, logs and images."""
