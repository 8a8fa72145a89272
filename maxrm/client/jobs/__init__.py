"""The steps behind Client's calls on batch jobs."""
