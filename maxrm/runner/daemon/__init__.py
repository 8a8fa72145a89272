"""The runner: one long-lived process for each user, host and pool.

Begin with `service`, its event loop. `attempts` carries out the scheduler's orders, and
`supervisors` forks the processes that run the jobs. `attach` runs in each login and hands the link
to `logins`. It starts a runner if there is none, or after `replacement` has ended an old one.
"""
