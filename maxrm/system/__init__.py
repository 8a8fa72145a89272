"""What is specific to one operating system. This is the lowest layer, and knows nothing of jobs."""
