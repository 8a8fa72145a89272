"""Takes up a job that is running, in the way of its kind: a terminal, a desktop or JupyterLab.

`attaching` is the entry. It combines the streams of `../interactive/` with a `Forward`.
"""
