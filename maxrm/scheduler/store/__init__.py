"""The scheduler's storage: the journal of its decisions, and the history of ended jobs.

Begin with `journal.py`, the interface that `sqlite.py` and `etcd_journal.py` implement, and
`replica.py`, which keeps a state in step with a journal. `history.py` is a SQLite index that each
scheduler derives from the journal. `expiry.py`, `drops.py` and `blob_sweep.py` remove old jobs from
it.
"""
