"""Runs a job on the caller's own terminal and display."""
