"""Links over SSH. OpenSSH resolves the settings, and paramiko holds the connections.

`settings.py` asks `ssh -G` how to reach a host, `login.py` connects and authenticates, and
`transport.py` carries a link over the session.
"""
