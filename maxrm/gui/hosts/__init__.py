"""The Hosts view. Begin with `view.py`, which puts the table or the tiles above the details."""
