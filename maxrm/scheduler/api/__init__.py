"""Serves clients: resolves what they name, and answers what needs no decision."""
