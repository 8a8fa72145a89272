"""What is stored about a pool, in the user's config folder and in each host's state folder.

Every user has a membership (`memberships.py`). The account that runs the pool also has its record
(`record.py`), which holds the configuration, the keys and the plan for etcd.
"""
