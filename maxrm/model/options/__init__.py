"""The job flags, and the text forms of their values."""
