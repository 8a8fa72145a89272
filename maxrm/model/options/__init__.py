"""The job flags, and the text forms of their values.

`flags.py` has the one table of flags: a row there gives the command line, `#MAXRM` lines and the
GUI a new flag. `flag_values.py`, `host_ranges.py` and `cron_syntax.py` parse values.
"""
