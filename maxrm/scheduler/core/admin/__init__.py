"""What only a pool's admins do: host maintenance, history retention and the restore of a backup.

Each has a module of its own. `audit.py` keeps the log of admins' acts.
"""
