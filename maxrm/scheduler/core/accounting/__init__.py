"""What users and accounts have used, and what they may still use.

`limits.py` decides whether a job may start at all, and `fair_share.py` how much its user is
favoured. `estimates.py` predicts run times. `budgets.py`, `prices.py` and `statistics.py` keep the
figures behind `maxrm usage` and `maxrm admin statistics`.
"""
