"""Runs a job on the caller's own terminal and display, for `Client.run`. It needs Unix.

Begin with `session.py`, which follows the job from host to host. `streams.py` relays the data of
one attempt, `console.py` handles the local terminal and signals, and `x11.py` the display.
"""
