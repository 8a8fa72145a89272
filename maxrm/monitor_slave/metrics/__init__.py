"""Measures the host."""
