"""The scheduler's decisions: events in, instructions out; no I/O, clock or randomness."""
