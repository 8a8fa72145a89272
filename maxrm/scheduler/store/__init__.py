"""The journal, and the history that is derived from it."""
