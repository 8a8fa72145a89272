"""Large listings come in small pages, and hold nobody else up. benchmarks/ has the times."""

import os
from contextlib import closing

import pytest
import zmq

from maxrm.client import Client, JobSpec, Refused, pools
from maxrm.model.pools.deployment import SCHEDULER_PORT
from maxrm.model.status import Changes
from maxrm.scheduler.api.busy import Busy
from maxrm.scheduler.api.query_queue import QueryQueue
from maxrm.scheduler.api.server import RpcCall
from maxrm.wire.rpc.requests import PROTOCOL, Answer, GetStatus, JobPage, ListJobs, Question
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.sockets import client_socket

LONG_PATH = "x" * 100_000


@pytest.fixture(scope="module")
def client(module_embedded):
    with module_embedded.current(), Client() as client:
        yield client


def held_array(client, tasks, **fields):
    spec = JobSpec(command=("true",), tasks=tuple(range(tasks)), hold=True, **fields)
    return client.submit(spec).id


@pytest.mark.parametrize("field", ["output", "error", "name"])
def test_a_page_is_bounded_in_bytes_whichever_field_is_long(client, field):
    array = held_array(client, 50, **{field: LONG_PATH})
    page = client._connection.call(ListJobs((array,)), JobPage)
    assert len(encode(page)) < 1_200_000
    assert [job.id for job in client.jobs(array)] == [f"{array}.{task}" for task in range(50)]
    client.cancel(array)


def test_a_repeat_of_a_waiting_listing_is_not_worked_out_again(client):
    array, membership = held_array(client, 2_000), pools.open_pool(None)
    questions = [
        encode(Question(PROTOCOL, os.urandom(16), "ListJobs", encode(ListJobs((array,)))))
        for _ in range(20)
    ]
    address = membership.address
    with (
        zmq.Context() as context,
        closing(client_socket(context, membership.key, address.server_key)) as socket,
    ):
        socket.connect(address.endpoint(next(iter(address.schedulers)), SCHEDULER_PORT))
        socket.rcvtimeo = 30_000
        for question in [*questions, *[questions[-1]] * 5]:
            socket.send(question)
        statuses = [decode(socket.recv(), Answer).status for _ in range(25)]
    assert (statuses.count("ok"), statuses.count("pending")) == (20, 5)
    client.cancel(array)


def test_a_wait_whose_answer_could_not_be_sent_says_so(client):
    array = held_array(client, 700, output=LONG_PATH)
    client.cancel(array)
    with pytest.raises(Refused, match="name whole arrays"):
        client.wait(f"{array}.0-699")
    assert client.wait(array)[0].tasks == {"cancelled": 700}


def test_a_watcher_gets_many_large_changes_in_small_messages(client):
    changes = client.watch()
    next(changes)
    spec = JobSpec(command=("true",), output=LONG_PATH, hold=True)
    ids = {client.submit(spec).id for _ in range(40)}
    client.cancel(*ids)
    while ids:
        message: Changes = next(changes)
        assert len(encode(message)) < 1_200_000
        ids -= {job.id for job in message.jobs if job.state == "cancelled"}


def add(queue, user, request):
    question = Question(PROTOCOL, os.urandom(16), type(request).__name__, b"")
    queue.add(RpcCall(b"peer", user, question.id, question), request)


def test_short_queries_and_other_users_pass_a_crowd_of_long_listings():
    queue, later_page = QueryQueue(), ListJobs(after=(1, 2000))
    for _ in range(1_000):
        add(queue, "alice", later_page)
    with pytest.raises(Busy):
        add(queue, "alice", later_page)
    queue.pop(), queue.pop()
    others = [("alice", GetStatus()), ("alice", ListJobs()), ("bob", later_page)]
    for user, request in others:
        add(queue, user, request)
    served = [(call.user, request) for call, request in (queue.pop() for _ in range(4))]
    assert served == [("alice", later_page), *others]
