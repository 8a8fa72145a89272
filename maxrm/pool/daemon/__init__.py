"""The node daemon, which runs a host's services. Begin with `node_daemon.py`.

`services.py` writes its plan, `control.py` starts and stops it, and `boot.py` has it started after
a reboot.
"""
