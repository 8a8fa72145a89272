"""The launcher, a child process of the master that holds its connections to the runners.

It keeps one link for each user and host. Orders and reports travel over a link, and so do the
channels that carry terminals, logs, staged files and images.

Begin with `service.py`, the main loop, and `links.py`. `process.py` is the scheduler's handle on
the launcher. A link runs over a transport: a local process (`transport.py`), an SSH session
(`ssh/`), or an adapter for another batch system (`clusters/`).
"""
