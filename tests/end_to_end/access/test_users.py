"""What two ordinary users, alice and bob, cannot do to each other or to the pool."""

import json
import textwrap

import pytest

from tests.rig import Pool, eventually
from tests.rig.commands import PIPES

SECRET = "hunter2-of-alice"
BOB = {"user": "bob", "on": "ws2"}

# Runs as a user on a test host, and speaks to this rig's scheduler with that user's own key.
PRELUDE = """
import json, os, time, zmq
from maxrm.client import Client, JobSpec, MaxrmError, pools
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.rpc.requests import *
from maxrm.wire.transport.sockets import client_socket, new_key_pair

membership, client = pools.open_pool(None), Client()
address, context = membership.address, zmq.Context()

def connect(key=membership.key, offset=0):
    socket = client_socket(context, key, address.server_key, heartbeat_s=0)
    socket.connect(address.endpoint("ws1", offset))
    return socket

def question(name, body=b"\\x80", protocol=PROTOCOL):
    return encode(Question(protocol, os.urandom(16), name, body))

def ask(socket, *what):
    socket.send(question(*what))
    assert socket.poll(60_000)
    return decode(socket.recv(), Answer)

def outcome(act):
    try:
        act()
    except MaxrmError as error:
        return type(error).__name__
    return "done"

def say(value):
    print(json.dumps(value))
"""


def script(pool, source, *args, **who):
    return json.loads(pool.python(PRELUDE + textwrap.dedent(source), *args, **(who or BOB)))


@pytest.fixture(scope="module")
def lab(make_module_rig):
    groups = '<group name="bio" users="alice"/><group name="maths" users="bob"/>'
    pool = Pool(make_module_rig("ws1", "ws2"), xml=groups).up()
    pool.join("alice")
    pool.join("bob")
    return pool


@pytest.fixture(scope="module")
def hers(lab):
    """A running job of alice's, with a secret in its environment and its output."""
    line = 'echo "$TOKEN"; exec sleep 900'
    job = lab.submit("--host", "ws2", "--shell", line, env={"TOKEN": SECRET}, user="alice")
    eventually(lambda: SECRET in lab.maxrm("logs", job, user="alice").stdout, "its output")
    return job


@pytest.fixture
def unharmed(lab, hers):
    scheduler = lab.rig["ws1"].processes("maxrm.scheduler")
    yield
    assert scheduler
    assert set(scheduler) <= set(lab.rig["ws1"].processes("maxrm.scheduler"))
    job = lab.job(hers, user="alice")
    assert (job["state"], len(job["attempts"])) == ("running", 1)


def test_nobody_changes_anothers_job(lab, hers, unharmed):
    waiting = lab.submit("--hold", "--", "true", user="alice")
    source = """
        import sys
        running, waiting = sys.argv[1:]
        own = client.submit(JobSpec(command=("true",), hold=True)).id
        acts = [client.cancel, client.checkpoint, client.migrate, client.rerun, client.hold]
        acts += [client.release, lambda job: client.edit(job, name="bob's")]
        found = [outcome(lambda: act(job)) for act in acts for job in (running, waiting)]
        found += [outcome(lambda: client.cancel(own, waiting))]
        say([found, outcome(lambda: client.cancel(f"{running}-{waiting}")), client.job(own).state])
    """
    found, _, own = script(lab, source, hers, waiting)
    assert (set(found), own) == ({"NotAllowed"}, "held")
    refused = lab.maxrm("cancel", hers, check=False, **BOB)
    assert (refused.returncode, refused.stderr) == (1, f"maxrm: job {hers} belongs to alice\n")
    job = lab.job(waiting, user="alice")
    assert (job["state"], job["name"]) == ("held", "true")


def test_no_answer_and_no_file_shows_anothers_environment_or_output(lab, hers):
    source = """
        import sys
        job = sys.argv[1]
        shown = [client.jobs(ended=True), client.why(job), client.usage(), next(client.watch())]
        socket = connect()
        private = [ask(socket, name).status for name in ("BeginBackup", "ReadHistory")]
        say([repr(shown), outcome(lambda: list(client.logs(job))), private])
    """
    shown, logs, private = script(lab, source, hers)
    assert "sleep 900" in shown
    assert SECRET not in shown
    assert logs == "NotAllowed"
    assert "ok" not in private
    search = f"grep -rlsa -e {SECRET[:-1]}[e] /var/tmp /tmp /run /home /proc/[0-9]*/environ; true"
    assert "environ" in lab.sh(search, user="alice", on="ws2")
    assert [lab.sh(search, user="bob", on=host) for host in ("ws1", "ws2")] == ["", ""]


def test_the_file_service_reads_neither_anothers_log_nor_image(lab, hers, require):
    problem = {host["name"]: host for host in lab.json("hosts")}["ws2"]["checkpoint_problem"]
    require(problem is None, f"checkpoints do not work here: {problem}")
    job = lab.submit("--movable", "--host", "ws2", "--", "sleep", "900", user="alice")
    lab.job_in(job, "running")
    lab.maxrm("checkpoint", job, user="alice")
    images = lab.sh("find /var/tmp -type f -path '*/images/*' 2>&-; true", user="alice", on="ws2")
    paths = [lab.job(hers, user="alice")["output"], images.splitlines()[0]]
    source = """
        import sys
        from maxrm.client.jobs.launcher_channel import LauncherChannel
        from maxrm.wire.messages.link import Files
        from maxrm.wire.messages.streams import Range, ReadRange
        channel = LauncherChannel(client._connection)
        channel.dial("ws2", Files())
        talk = channel.conversation()
        def read(path):
            talk.send(ReadRange(path, 0, 10))
            talk.receive(Range)
        say([outcome(lambda: read(path)) for path in sys.argv[1:]])
    """
    assert script(lab, source, *paths, user="alice") == ["done", "done"]
    assert script(lab, source, *paths) == ["Declined", "Declined"]
    lab.maxrm("cancel", job, user="alice")


def test_a_user_is_known_by_their_key_whatever_name_they_give(lab):
    disguise = {"USER": "alice", "LOGNAME": "alice"}
    ran = lab.maxrm("run", "--", "id", "-un", env=disguise, **BOB)
    assert ran.stdout == "bob\n"
    source = """
        spec = {"command": ["true"], "folder": "/", "hold": True, "user": "alice"}
        answer = ask(connect(), "SubmitJob", encode({"spec": spec, "user": "alice"}))
        relayed = encode({"user": "alice", "key": new_key_pair().public})
        say([
            client.job(decode(answer.body, dict)["id"]).user,
            ask(connect(), "RelayMembership", relayed).status == "ok",
            outcome(lambda: client.submit(JobSpec(command=("true",), account="bio"))),
        ])
    """
    assert script(lab, source) == ["bob", False, "NotAllowed"]


def test_nobody_joins_with_anothers_key(lab):
    key = script(lab, "say(membership.key.public)", user="alice")
    source = """
        import sys
        from maxrm.wire.join_socket import request_join
        from maxrm.wire.messages.joining import JOIN_VERSION, JoinRequest
        request = JoinRequest(JOIN_VERSION, "join", sys.argv[1])
        say(request_join(address.pool_id, request)[1].problem)
    """
    assert "another user's" in script(lab, source, key, user="bob")
    assert lab.json("status", user="alice")["user"] == "alice"


def test_admin_verbs_are_for_admins(lab, unharmed):
    source = """
        from maxrm.client.management.backup import back_up
        admin = client.admin
        acts = [admin.drain, admin.resume, admin.login, admin.processes, admin.reboot]
        found = [outcome(lambda: act("ws2")) for act in acts]
        found += map(outcome, [lambda: admin.kill("ws2", 1), admin.audit, client.statistics])
        found += [outcome(lambda: back_up("stolen"))]
        socket = connect()
        for step in ("go", "abort"):
            found += [ask(socket, "RebootHost", encode({"step": step, "host": "ws2"})).status]
        say(found + [ask(socket, "NoteBackup", encode({"file": "x"})).status])
    """
    assert set(script(lab, source)) == {"NotAllowed"}
    refused = lab.maxrm("admin", "drain", "ws2", check=False, **BOB)
    assert (refused.returncode, "only an admin" in refused.stderr) == (1, True)
    assert [act["action"] for act in lab.json("admin", "audit")] == ["up"]
    assert "drained" not in lab.host_states().values()


def test_an_unknown_key_or_none_gets_nothing(lab, unharmed):
    source = """
        plain = context.socket(zmq.DEALER)
        plain.linger = 0
        plain.connect(address.endpoint("ws1", 0))
        strangers = [plain, connect(new_key_pair()), connect(new_key_pair(), offset=1)]
        for socket in strangers:
            try:
                socket.send(question("ListJobs"), zmq.NOBLOCK)
            except zmq.Again:
                pass
        known = ask(connect(), "ListJobs").status
        say([known, [socket.poll(700) for socket in strangers]])
    """
    assert script(lab, source) == ["ok", [0, 0, 0]]


def test_malformed_requests_are_refused_without_harm(lab, unharmed):
    source = """
        socket, nan = connect(), float("nan")
        for junk in (b"", b"\\xc1", b"\\x91" * 100_000, question("ListJobs")[:-3]):
            socket.send(junk)
        socket.send_multipart([b"two", b"frames"])
        job = {"command": ["true"], "folder": "/"}
        wrong = [
            ("SubmitJob", {"spec": job | {"cpus": -1}}),
            ("SubmitJob", {"spec": job | {"command": []}}),
            ("SubmitJob", {"spec": job | {"time_limit_s": nan}}),
            ("SubmitJob", {"spec": job | {"after": ["one"]}}),
            ("SubmitJob", {"spec": 7}),
            ("ChangeJobs", {"action": "cancel", "jobs": ["9" * 5000]}),
            ("ChangeJobs", {"action": "explode", "jobs": []}),
            ("EditJob", {"job": "", "changes": {"cpus": None}}),
            ("SumUsage", {"by": ["day"], "zone": "../x"}),
            ("SumUsage", {"by": [], "since": nan}),
        ]
        found = [ask(socket, name, encode(body)).status for name, body in wrong]
        say([found, ask(socket, "Unheard").status, ask(socket, "GetStatus", b"\\x80", 99).status])
    """
    found, unknown, newer = script(lab, source)
    assert set(found) <= {"InvalidInput", "NotFound"}, found
    assert unknown == newer == "NewerFormat"


def test_oversized_requests_are_refused_without_harm(lab, unharmed):
    source = """
        from maxrm.wire.transport.frames import MAX_FRAME_BYTES
        before, big = len(client.jobs(ended=True)), "x" * 2_000_000
        socket = connect()
        socket.send(question("GetStatus", bytes(MAX_FRAME_BYTES)))
        specs = [{"command": [big]}, {"script": big.encode()}, {"tasks": list(range(300_000))}]
        found = []
        for more in specs:
            body = encode({"spec": {"command": ["true"], "folder": "/"} | more})
            found.append(ask(connect(), "SubmitJob", body).status)
        say([found, socket.poll(1000), len(client.jobs(ended=True)) - before])
    """
    assert script(lab, source) == [["InvalidInput"] * 3, 0, 0]


def test_who_asks_too_often_is_put_off_while_others_are_served(lab, unharmed):
    source = """
        import select, sys
        socket, told = connect(), False
        # This one uses up the allowance, however slowly a busy machine lets it be sent.
        heavy = encode({"padding": bytes(66_500_000)})
        while not select.select([sys.stdin], [], [], 0)[0]:
            socket.send(question("GetStatus", heavy if not told else b"\\x80"))
            for answer in ask(socket, "GetStatus", b"\\x80"), decode(socket.recv(), Answer):
                if answer.status == "busy" and not told:
                    told = not print(answer.body.decode(), flush=True)
        say(client.status().user)
    """
    flood = lab.spawn(
        "timeout",
        "80",
        "python",
        "-c",
        PRELUDE + textwrap.dedent(source),
        text=True,
        **PIPES,
        **BOB,
    )
    with flood:
        assert flood.stdout.readline() == "you are asking too often\n"
        assert lab.maxrm("run", "--", "id", "-un", user="alice").stdout == "alice\n"
        assert flood.communicate("stop\n")[0] == '"bob"\n'


def test_an_admin_cannot_redirect_the_output_of_a_job_by_renaming_it(lab):
    lab.rig.write("thesis.txt", "ten years", user="alice")
    script = lab.rig.write("job.sh", "#!/bin/sh\n#SBATCH -J run -o %x.txt\necho x\n", user="alice")
    job = lab.submit("--hold", script, user="alice")
    renamed = lab.maxrm("edit", job, "--name", "thesis", check=False)
    lab.maxrm("release", job)
    lab.job_in(job, "completed")
    assert (lab.rig.home("alice") / "thesis.txt").read_text() == "ten years"
    assert (lab.rig.home("alice") / "run.txt").read_text() == "x\n"
    assert "only alice may change their job's name" in renamed.stderr


def test_the_chance_of_an_owners_return_is_told_only_to_those_who_may_see_the_pattern(lab):
    held, ran = lab.submit("--hold", "--", "true", **BOB), lab.submit("--", "true", **BOB)
    lab.maxrm("wait", ran, **BOB)
    calls = (f"why('{held}')", f"why('{ran}')", f"job('{ran}')", "preview(JobSpec(command=('a',)))")
    source = "from maxrm.client import *\n" + "\n".join(f"print(Client().{c})" for c in calls)
    for who, is_told in (({}, True), (BOB, False)):
        answers = lab.python(source, **who).splitlines()
        assert ["eviction_risk" in answer for answer in answers] == [is_told] * 4
    for score in lab.json("why", ran, **BOB)["placement"]["best"]:
        assert score["total"] == pytest.approx(sum(score["terms"].values()))
    lab.maxrm("cancel", held, **BOB)
