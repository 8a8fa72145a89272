"""What the process of a job or of an array's task is given."""
