"""What a job starts with: its program, environment, temporary folder, limits and CPUs.

Begin with `program`, which finds and executes the command. `supervision/job.py` calls these modules
for every start, so any work that is added here delays every job.
"""
