"""The scheduler, which decides which job runs where, and keeps its decisions in a journal.

Begin with `master.py`, the loop of the scheduler that leads the pool. It feeds events to `core/`,
which makes every decision and does no I/O. `api/` serves clients, `store/` holds the journal and
the history, and `policies/` has the placement policies.

A pool with one scheduler runs `standalone.py`. With several, each runs `spare/service.py`, and one
of them is elected master.
"""
