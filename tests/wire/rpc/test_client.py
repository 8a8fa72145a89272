"""The client's three ways to wait, against a server that answers as each test tells it to."""

import os
import threading
from contextlib import closing

import pytest
import zmq

from maxrm.model.errors import InvalidInput, TimedOut, Unavailable
from maxrm.model.pools.deployment import SCHEDULER_PORT, Membership, PoolAddress
from maxrm.wire.error_encoding import encode_error
from maxrm.wire.rpc.client import RpcClient, ask_all_once
from maxrm.wire.rpc.requests import Answer, GetStatus, Question
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.sockets import (
    CurveAuthenticator,
    new_key_pair,
    receive_authenticated,
    server_socket,
)

PATIENT_S = 60.0


class Server:
    """Gives each question the next (status, body) of `script`, and no answer after the last."""

    def __init__(self):
        self.script, self.questions = [], []
        key, self._context = new_key_pair(), zmq.Context()
        address = PoolAddress(
            pool_id=os.urandom(6).hex(),
            name="lab",
            embedded=True,
            schedulers={"ws1": "localhost"},
            port=0,
            server_key=key.public,
        )
        self.membership = Membership(address=address, key=new_key_pair())
        self._authenticator = CurveAuthenticator(self._context, lambda _: True)
        self._socket = server_socket(self._context, key)
        self._socket.bind(address.endpoint(None, SCHEDULER_PORT))
        self._closed, self._thread = threading.Event(), threading.Thread(target=self._serve)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()
        self._context.destroy(linger=0)

    def _serve(self):
        while not self._closed.is_set():
            self._authenticator.answer()
            if self._socket.poll(10) and (received := receive_authenticated(self._socket)):
                peer, _, data = received
                self.questions.append(question := decode(data, Question))
                if self.script:
                    answer = Answer(question.id, *self.script.pop(0))
                    self._socket.send_multipart([peer, encode(answer)])


@pytest.fixture
def server():
    with closing(Server()) as server:
        yield server


@pytest.fixture
def client(server):
    with closing(RpcClient(server.membership, PATIENT_S)) as client:
        yield client


def test_a_call_is_repeated_under_one_id_until_the_master_answers(server, client):
    server.script = [("spare", b"no"), ("busy", b"later"), ("pending", b""), ("ok", encode(7))]
    assert client.call(GetStatus(), int) == 7
    assert len({question.id for question in server.questions}) == 1


def test_a_call_raises_the_masters_error_with_its_field(server, client):
    server.script = [encode_error(InvalidInput("too many", "cpus"))]
    with pytest.raises(InvalidInput, match="too many") as raised:
        client.call(GetStatus(), int)
    assert raised.value.field == "cpus"


def test_a_call_that_nobody_answers_names_the_pool_and_its_schedulers(client):
    client.timeout_s = 0.1
    with pytest.raises(Unavailable, match=r"no scheduler of pool lab \(ws1\) answered"):
        client.call(GetStatus(), int)


def test_a_call_to_one_host_is_sent_once_and_returns_any_answer(server, client):
    server.script = [("busy", b"later")]
    assert client.call_host("ws1", GetStatus(), PATIENT_S).status == "busy"
    with pytest.raises(TimedOut, match="scheduler on ws1"):
        client.call_host("ws1", GetStatus(), 1.5)
    assert len({question.id for question in server.questions}) == len(server.questions)


def test_asking_all_once_yields_a_spares_answer_and_ends_quietly_without_one(server):
    server.script = [("spare", b"no quorum")]
    with closing(ask_all_once(server.membership, GetStatus(), PATIENT_S)) as answers:
        assert next(answers).body == b"no quorum"
    assert list(ask_all_once(server.membership, GetStatus(), 0.2)) == []


def test_closing_a_client_leaves_a_borrowed_context_open(server):
    server.script = [("ok", encode(1))]
    with zmq.Context() as context:
        with closing(RpcClient(server.membership, PATIENT_S, context=context)) as client:
            assert client.call(GetStatus(), int) == 1
        assert not context.closed
