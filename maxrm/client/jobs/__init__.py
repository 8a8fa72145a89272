"""The steps behind Client's calls on batch jobs.

`submission.py` completes a job, `staging.py` sends its input files and fetches its results, and
`logs.py` reads its output. The last two reach a host through `launcher_channel.py`.
"""
