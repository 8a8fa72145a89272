"""Finds out whether images reach each host directly, or must be relayed by the scheduler's."""

import random
import select
import time
from concurrent.futures import Future, ThreadPoolExecutor

from maxrm.model.pools.deployment import IMAGE_PORTS
from maxrm.model.pools.reports import Finding
from maxrm.pool.agent_protocol import AwaitPeer, ReachPeer
from maxrm.pool.diagnostics.host_checks import try_port
from maxrm.pool.diagnostics.system_checks import passed
from maxrm.pool.ssh.routes import SshRoutes
from maxrm.wire.channels.direct import listener_at

_PATIENCE_S = 6.0


def image_findings(routes: SshRoutes, hosts: list[str], pool_port: int) -> dict[str, Finding]:
    """Each host is tried from the one before it. One that cannot be tried gets no finding."""
    addresses = {route.name: route.address for route in routes.resolved()}
    senders = dict(zip(hosts, hosts[-1:] + hosts[:-1], strict=True))
    first, last = pool_port + IMAGE_PORTS[0], pool_port + IMAGE_PORTS[-1]

    def check(host: str) -> Finding:
        sender, port = senders[host], random.randint(first, last)
        with ThreadPoolExecutor(1) as thread:
            was_reached: Future[bool] = thread.submit(routes.call, host, AwaitPeer(port), bool)
            problem: str = routes.call(sender, ReachPeer(addresses.get(host, host), port), str)
        if was_reached.result():
            return passed("images", "they come directly from another host")
        return Finding(
            check="images",
            verdict="warning",
            detail=f"{sender} cannot connect to it ({problem or 'another machine answers'}), so "
            "images are relayed by the scheduler's host, and moves take longer",
            remedy=f"have TCP ports {first} to {last} opened on {host} for the pool's hosts "
            f'(ufw allow {first}:{last}/tcp), or give it an IP="..." that all reach',
        )

    return routes.each(check, hosts)[0] if len(hosts) > 1 else {}


def await_peer(request: AwaitPeer) -> bool:
    with listener_at(request.port) as listener:
        return bool(select.select([listener], [], [], _PATIENCE_S)[0])


def reach_peer(request: ReachPeer) -> str:
    deadline = time.monotonic() + _PATIENCE_S
    while (problem := try_port((request.address, request.port))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return problem
