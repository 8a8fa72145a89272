"""Starts and stops attempts on hosts, and keeps track of what they hold there.

Begin with `runs.py`, which takes a placed job to its start order. `links.py` sends orders to
runners and gives leases, and `images.py` keeps the list of each job's checkpoint images.
`reconciliation/` handles what the runners report back.
"""
