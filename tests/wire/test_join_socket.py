import contextlib
import os
import pwd
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from maxrm.model.pools.deployment import PoolAddress
from maxrm.wire import stored
from maxrm.wire.join_socket import JoinServer, joinable_pool_ids, request_join
from maxrm.wire.messages.joining import INVITATION_FILE, Invitation, JoinRequest
from maxrm.wire.transport.sockets import new_key_pair

ME = pwd.getpwuid(os.geteuid()).pw_name


class Scheduler:
    """A JoinServer, served as the scheduler's loop serves it."""

    def __init__(self, folder):
        self.folder, self.pool_id = folder, os.urandom(6).hex()
        self.server = JoinServer(str(folder), self.pool_id)
        self.changes = []

    def serve(self):
        while select.select([self.server], [], [], 0.01)[0]:
            yield from self.server.take()

    def ask(self, request, *refusal):
        with ThreadPoolExecutor() as threads:
            answer = threads.submit(request_join, self.pool_id, request)
            while not answer.done():
                for user, key, done in self.serve():
                    self.changes.append((user, key))
                    done(*refusal)
            return answer.result()

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        client.connect(f"\0maxrm-join-{self.pool_id}")
        return client


@pytest.fixture
def scheduler(tmp_path):
    scheduler = Scheduler(tmp_path)
    yield scheduler
    scheduler.server.close()


def test_the_kernel_names_who_joins_and_who_answers(scheduler):
    key = new_key_pair().public
    account, reply = scheduler.ask(JoinRequest(1, "join", key))
    assert (account, reply.problem) == (ME, "")
    assert scheduler.ask(JoinRequest(1, "leave"), "not the master")[1].problem == "not the master"
    assert scheduler.changes == [(ME, key), (ME, None)]
    assert scheduler.pool_id in joinable_pool_ids()


def test_an_invitation_larger_than_the_socket_arrives_whole(scheduler):
    address = PoolAddress(
        pool_id="a", name="lab", embedded=False, schedulers={}, port=1, server_key=""
    )
    invitation = Invitation(
        address=address,
        account=ME,
        job_key="",
        pythons=(),
        state_dir=None,
        routes=(),
        known_hosts="x" * 2_000_000,
    )
    stored.save(scheduler.folder / INVITATION_FILE, invitation)
    assert scheduler.ask(JoinRequest(1, "ask"))[1].invitation == invitation


def test_a_bad_key_and_a_newer_version_change_nothing(scheduler):
    assert "not a public key" in scheduler.ask(JoinRequest(1, "join", "short"))[1].problem
    assert "older maxrm" in scheduler.ask(JoinRequest(2, "leave"))[1].problem
    assert scheduler.changes == []


@pytest.mark.parametrize("junk", [b"\xff" * 8, b"\0\0\0\2zz"])
def test_junk_is_dropped_and_the_desk_serves_on(scheduler, junk):
    with scheduler.connect() as client:
        client.sendall(junk)
        assert list(scheduler.serve()) == []
        assert client.recv(1) == b""
    assert scheduler.ask(JoinRequest(1, "leave"))[1].problem == ""


def test_one_user_holds_only_a_few_connections(scheduler):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(scheduler.connect()) for _ in range(10)]
        assert list(scheduler.serve()) == []
        assert len(select.select(clients, [], [], 0)[0]) == 6


def test_one_user_cannot_fill_the_journal(scheduler):
    problems = [scheduler.ask(JoinRequest(1, "leave"))[1].problem for _ in range(42)]
    assert any("too often" in problem for problem in problems)
    assert len(scheduler.changes) <= 40
