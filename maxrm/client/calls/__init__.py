"""What an Executor is made of. Its workers are jobs, whose program is `../executor_call.py`.

`dispatcher.py` decides which worker makes which call, and how many workers there are.
`workers.py` follows them, `worker_jobs.py` submits their jobs, and `worker_link.py` talks to one.
"""
