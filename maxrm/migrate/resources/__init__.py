"""What a job holds that CRIU cannot save without root, or would restore wrongly.

Each module handles one kind of resource, before and after CRIU runs. Whatever it changes in the
job for a dump, it undoes afterwards.
"""
