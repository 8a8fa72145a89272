"""The host's end of terminals, logs, staged files and image copies.

Begin with `hub`, which runs in the runner and connects each channel of the link to a process. A
terminal goes to `interactive` in the job's supervisor. Any other channel goes to a helper process,
which runs one of the `services`. `scratch` stages a job's files in and out.
"""
