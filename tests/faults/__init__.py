"""The seeded fault test. A long run: `python -m tests.faults --faults 200`.

Start with run.py. It injects the faults of faults.py while clients.py submits job.pl, and then
checks.py looks for broken promises in what the jobs wrote.
"""
