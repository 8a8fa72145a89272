"""The messages between maxrm's processes, with one module for each protocol.

orders       scheduler and runner; begin here
launcher     scheduler and launcher
link         launcher and runner
streams      client and launcher, and the two ends of a channel
staging      a client or a job's host, and the spool
terminal     client and supervisor of an interactive job
monitoring   monitor slave, monitor master and scheduler
owner        monitor slave, and the supervisors and desktops of its host
joining      a new user and the scheduler
"""
