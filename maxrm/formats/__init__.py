"""Readers that turn the files that users write into the model.

`pool_file.py` reads a pool file, `jobs/` reads job scripts and submit files, and `crontab.py` reads
crontabs. `trace.py` and `swf.py` read recorded data for replays. Each raises InvalidInput, which
names the line at fault.
"""
