"""Readers of Slurm, PBS and #MAXRM scripts, of HTCondor submit files and of lists of lines."""
