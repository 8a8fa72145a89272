"""Plain data, and pure functions on it, that the other packages share.

`spec.py` is a job as it is asked for, `jobs.py` and `hosts.py` are what the pool reports, and
`errors.py` has the errors. Most modules at this level define public classes, and must keep their
names because users' pickles refer to them. `options/` reads flags, `tasks/` works out what a job's
process is given, and `pools/` describes a pool.
"""
