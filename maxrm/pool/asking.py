"""Asks a pool's schedulers how it is, once, for those who must act if none answers."""

import os
import time

import zmq

from maxrm.model.deployment import SCHEDULER_PORT, Membership
from maxrm.model.status import PoolStatus
from maxrm.wire.codec import decode, encode
from maxrm.wire.requests import PROTOCOL, Answer, GetStatus, Question
from maxrm.wire.sockets import Context, client_socket


def ask_status(membership: Membership, timeout_s: float) -> PoolStatus | None:
    """The master's answer, or None if none came in time."""
    context: Context = zmq.Context()
    try:
        address, poller, sockets = membership.address, zmq.Poller(), []
        question = encode(Question(PROTOCOL, os.urandom(16), "GetStatus", encode(GetStatus())))
        for host in address.schedulers:
            socket = client_socket(context, membership.key, address.server_key)
            socket.reconnect_ivl_max = 100
            socket.connect(address.endpoint(host, SCHEDULER_PORT))
            socket.send(question)
            poller.register(socket, zmq.POLLIN)
            sockets.append(socket)
        deadline = time.monotonic() + timeout_s
        while (left_s := deadline - time.monotonic()) > 0:
            for ready, _ in poller.poll(int(left_s * 1000) + 1):
                answer: Answer = decode(ready.recv(), Answer)
                if answer.status == "ok":
                    return decode(answer.body, PoolStatus)
        return None
    finally:
        context.destroy(linger=0)
