"""Starts a pool's services on its hosts, keeps them running and stops them.

    deploy/        the commands up, down, join and leave; begin with `deploy/up.py`
    diagnostics/   `maxrm doctor`, and an admin's login, ps, kill and reboot
    ssh/           reaches hosts with the caller's own ssh
    state/         what is stored about a pool
    daemon/        the node daemon, which runs the services of one host

A command acts on a host by running `agent.py` there, which answers one request of
`agent_protocol.py`, mostly through `host_setup.py`. `embedded.py` starts the pool of one machine.
`agent.py`, `keeper.py`, `tender.py` and `etcd_member.py` are run by stored names, and cannot move.
"""
