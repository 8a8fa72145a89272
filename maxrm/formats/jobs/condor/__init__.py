"""Reads HTCondor submit files.

Begin with `submit_file.py`. To support another command, add it to a table in `commands.py`.
"""
