"""The Jobs view. Begin with `view.py`, which puts the table above one job's details."""
