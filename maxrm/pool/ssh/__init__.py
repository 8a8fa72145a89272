"""Reaches hosts with the caller's own OpenSSH client, and writes the pool's SSH keys and settings.

Begin with `routes.py`. Jobs are started through another client, in `maxrm.launch.ssh`.
"""
