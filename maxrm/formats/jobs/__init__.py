"""Reads Slurm, PBS and #MAXRM scripts, HTCondor submit files, and lists of lines.

Begin with `scripts.py`, or with `condor/`. Each reader collects JobSpec fields and warnings in the
ParsedFile of `reading.py`.
"""
