"""Reads HTCondor submit files. Begin with `submit_file.py`."""
