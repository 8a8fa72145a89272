"""Runs the pool's own code over recorded data."""
