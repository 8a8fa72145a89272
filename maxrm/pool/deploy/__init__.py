"""The commands that change a pool on all its hosts: up, down, join and leave."""
