"""Runs the scheduler's own core over recorded workloads and owners."""
