"""Starts and supervises one user's jobs on one host."""
