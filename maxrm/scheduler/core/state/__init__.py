"""The data that the rest of the core works on.

`durable.py` holds what the journal keeps, `records.py` the changes to it, and `jobs.py` the stored
form of a job. `leader.py` holds `LeaderState`, which adds what only the leader knows.
`transitions.py` has the state tables of moves and images. The other modules are indexes.
"""
