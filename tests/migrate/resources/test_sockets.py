"""Connections among a job's processes go on, and those to the outside fail at once."""

import socket

import pytest

PAIR = """
import hashlib, random, select, socket
server = socket.create_server(({listen!r}, 0), family=socket.AF_INET6 if ":" in {listen!r} else 2,
                              dualstack_ipv6={listen!r} == "::")
port = server.getsockname()[1]
near = socket.create_connection(({host!r}, port)); far = server.accept()[0]
def read_all(end): return b"".join(iter(lambda: end.recv(1 << 20), b""))
{before}
print("ready"); input()
{after}
print("done")
"""


def own_network():
    """Both supervisors of a move live at once, so each needs ports of its own."""
    up = 'ip link set lo up && ip address add $0/32 dev lo && exec "$@"'
    number = next(_numbers)
    return {"prefix": ["unshare", "-n", "sh", "-c", up, f"192.0.2.{number % 250 + 1}"]}


_numbers = iter(range(10**6))


def survives(user, before, after, listen="127.0.0.1", host="127.0.0.1"):
    code = PAIR.format(listen=listen, host=host, before=before, after=after)
    job = user.python(code, **own_network())
    job.dump("periodic")
    job.call("thaw")
    for _ in range(2):
        job = user.move(job, **own_network())
        assert job.remarks == []
    assert (job.finish(), user.log) == (0, "ready\ndone\n")


@pytest.mark.parametrize(
    ("listen", "host"), [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("::", "127.0.0.1")]
)
def test_a_connection_keeps_its_bytes_addresses_options_and_epoll(user, root, listen, host):
    before = """
near.sendall(b"ping"); far.sendall(b"pong"); near.setsockopt(6, socket.TCP_NODELAY, 1)
watcher = select.epoll(); watcher.register(far, select.EPOLLIN)
def facts(): return [(s.getsockname(), s.getpeername(), s.getsockopt(6, 1), s.getsockopt(1, 15))
                     for s in (near, far)] + [server.getsockopt(1, 15)]
known = facts()
"""
    after = f"""
assert (far.recv(9), near.recv(9), watcher.poll(0)) == (b"ping", b"pong", [])
assert facts() == known, (facts(), known)
near.sendall(b"more"); assert watcher.poll(9) and far.recv(9) == b"more"
socket.create_connection(({host!r}, port)); server.accept()
"""
    survives(user, before, after, listen, host)


@pytest.mark.parametrize("size", [0, 4096])
def test_full_buffers_lose_nothing(user, root, size):
    before = f"""
for option in (socket.SO_SNDBUF, socket.SO_RCVBUF) * bool({size}):
    server.setsockopt(1, option, {size})
far = socket.create_connection(server.getsockname()); near = server.accept()[0]
near, far = (near, far) if {size} else (far, near)
data, sent = random.Random(1).randbytes(30 << 20), 0
near.setblocking(False)
while select.select([], [near], [], 0.3)[1]: sent += near.send(data[sent:sent + 50000])
"""
    survives(user, before, "near.close(); assert sent and read_all(far) == data[:sent]")


def test_two_connections_to_one_listener_stay_apart(user, root):
    before = "second = socket.create_connection(server.getsockname()); other = server.accept()[0]"
    after = """
near.sendall(b"1"); second.sendall(b"2"); assert (far.recv(9), other.recv(9)) == (b"1", b"2")
assert other.getsockname() == far.getsockname() == server.getsockname()
"""
    survives(user, before, after)


def test_a_half_closed_connection_stays_so(user, root):
    before = "near.sendall(b'last'); near.shutdown(socket.SHUT_WR)"
    after = """
assert read_all(far) == b"last"
far.sendall(b"answer"); far.close(); assert read_all(near) == b"answer"
"""
    survives(user, before, after)


@pytest.mark.parametrize("also", ["", "far.shutdown(socket.SHUT_WR)"])
def test_what_a_closed_peer_had_sent_can_still_be_read(user, root, also):
    before = f"near.sendall(b'last'); near.close(); {also}"
    survives(user, before, "assert read_all(far) == b'last'")


def test_a_connection_at_the_hosts_own_address_goes_on_at_another_host(user, root):
    before = """
own = open("/proc/net/fib_trie").read().split("192.0.2.")[1].split()[0]
near = socket.create_connection(("192.0.2." + own, port)); far = server.accept()[0]
near.sendall(b"ping")
"""
    survives(user, before, "assert far.recv(9) == b'ping'", listen="0.0.0.0")


LISTEN_AT_OWN_ADDRESS = """
import socket
own = "192.0.2." + open("/proc/net/fib_trie").read().split("192.0.2.")[1].split()[0]
server = socket.create_server((own, 4000))
"""


def test_a_listener_at_the_hosts_own_address_moves_unless_the_job_has_used_it(user, root):
    code = "print('ready'); input(); near = socket.create_connection(('127.0.0.1', 4000))"
    job = user.move(user.python(LISTEN_AT_OWN_ADDRESS + code, **own_network()), **own_network())
    assert "now has port 4000 on all addresses" in job.remarks[0]
    assert job.finish() == 0
    code = "near = socket.create_connection((own, 4000)); far = server.accept(); print('used')"
    job = user.python(f"{LISTEN_AT_OWN_ADDRESS}{code}; input()", ready="used", **own_network())
    assert "an address that only this host has; have them use 127.0.0.1" in job.refusal()
    assert job.finish() == 0


def test_a_port_that_is_taken_on_the_target_is_named(user):
    code = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1])"
    job = user.python(f"{code}; print('ready'); input()")
    job.dump()
    assert f"port {user.log.split()[0]}, on which the job listens, is taken" in user.refusal()
    assert job.finish() == 0


@pytest.mark.parametrize("swap", [False, True])
def test_a_job_can_come_straight_back_to_a_host_where_it_had_a_connection(user, swap):
    """The end that closes first lingers in TIME_WAIT, so both orders of descriptors are tried."""
    code = """
import os, socket
server = socket.socket(); server.bind(("127.0.0.1", 0)); server.listen()
near = socket.create_connection(server.getsockname()); far = server.accept()[0]
if {swap}: near = socket.socket(fileno=os.dup2(near.fileno(), 50))
print("ready"); input()
near.sendall(b"ping"); assert far.recv(9) == b"ping"; os._exit(0)
"""
    job = user.python(code.format(swap=swap))
    job.dump()
    job.end()
    assert (user.restore().finish(), user.log) == (0, "ready\n")


def test_a_connection_that_is_never_accepted_is_refused_and_unharmed(user):
    code = PAIR.format(
        listen="127.0.0.1",
        host="127.0.0.1",
        before="early = socket.create_connection(('127.0.0.1', port)); early.sendall(b'hello')",
        after="assert server.accept()[0].recv(9) == b'hello'",
    )
    job = user.python(code)
    assert "has not accepted" in job.refusal()
    assert job.finish() == 0


def test_an_image_leaves_a_connection_to_the_outside_alone_and_a_move_resets_it(user):
    code = """
import socket, sys
link = socket.create_connection(("127.0.0.1", PORT))
print("ready"); input(); print(link.recv(9).decode()); input()
try: link.recv(9)
except ConnectionResetError: exit(5)
"""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        job = user.python(code.replace("PORT", str(port)))
        with server.accept()[0] as link:
            job.dump()
            job.call("thaw")
            link.sendall(b"alive")
            job.call("type", "\n")
            user.expect("alive")
            job = user.move(job)
    assert job.remarks == [f"its connection to 127.0.0.1:{port} was cut"]
    assert job.finish() == 5


def test_a_unix_socket_to_another_program_is_closed_by_a_move(user):
    code = "import socket; s = socket.socket(1); s.connect('s'); print('ready'); input()"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(user.folder / "s"))
        server.listen()
        (user.folder / "s").chmod(0o777)
        job = user.python(f"{code}; exit(s.recv(9) != b'')")
        with server.accept()[0]:
            job = user.move(job)
    assert job.remarks == [f"its connection to {user.folder}/s was cut"]
    job = user.move(job)
    assert (job.remarks, job.finish()) == ([], 0)


def test_unix_sockets_in_tmp_among_the_jobs_processes_go_on(user, root):
    code = """
import os, socket
os.mkdir("/tmp/mine"); server = socket.socket(1); server.bind("/tmp/mine/s"); server.listen()
near = socket.socket(1); near.connect("/tmp/mine/s"); far = server.accept()[0]; near.send(b"ping")
print("ready"); input()
socket.socket(1).connect("/tmp/mine/s"); server.accept(); exit(far.recv(9) != b"ping")
"""
    assert user.move(user.move(user.python(code))).finish() == 0
