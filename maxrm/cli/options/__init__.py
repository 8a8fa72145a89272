"""Options, arguments and value types that several verbs share.

`job_flags.py` gives a verb the flags that describe a job, and `values.py` turns any parser into a
click type.
"""
