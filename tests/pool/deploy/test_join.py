import pytest

from tests.rig import eventually


@pytest.fixture(scope="module")
def bob(pool):
    pool.join("bob")


def keys_of(pool, user):
    return (pool.rig.home(user) / ".ssh/authorized_keys").read_text()


def test_joining_asks_on_a_terminal_and_no_changes_nothing(pool):
    terminal = "import pty; pty.spawn(['maxrm', 'join', 'ws1'])"
    shown = pool.python(terminal, input="n\n", user="owner", on="ws2")
    assert "lets the account pool run commands as you" in shown
    assert "Join?" in shown
    assert "maxrm" not in keys_of(pool, "owner")
    assert not (pool.rig.home("owner") / ".config").exists()


def test_a_host_with_no_scheduler_and_the_pools_own_account_are_refused(pool):
    assert "no scheduler on ws2" in pool.maxrm("join", "ws2", user="owner", check=False).stderr
    assert "your own account" in pool.maxrm("join", "ws1", check=False).stderr
    assert "joined no pool" in pool.maxrm("leave", user="owner", check=False).stderr


def test_a_user_joins_runs_as_themselves_and_leaves_no_trace(pool):
    alice, before = {"user": "alice", "on": "ws2"}, keys_of(pool, "alice")
    pool.maxrm("join", "ws1", **alice)
    pool.maxrm("join", "ws1", **alice)
    (line,) = keys_of(pool, "alice").removeprefix(before).splitlines()
    assert line.startswith("restrict,command=")
    status = pool.json("status", **alice)
    assert (status["pool"], status["user"], status["admin"]) == ("lab", "alice", False)
    for host in ("ws1", "ws3"):
        assert pool.maxrm("run", "--host", host, "--", "whoami", **alice).stdout == "alice\n"
    findings = pool.json("doctor", check=False, **alice)
    assert [f["verdict"] for f in findings if f["check"] == "owner sensing"] == ["ok"] * 3
    assert "only the account that started" in pool.maxrm("down", check=False, **alice).stderr

    job = pool.submit("--host", "ws3", "--", "sleep", "600", **alice)
    pool.job_in(job, "running")
    pool.sh("cp -a .config kept", **alice)
    pool.maxrm("leave", **alice)
    assert keys_of(pool, "alice") == before
    assert not pool.rig["ws3"].processes("sleep 600")
    pool.job_in(job, "cancelled")
    ask = "from maxrm.client import Client; Client(timeout_s=1).status()"
    old_key = {"XDG_CONFIG_HOME": "/home/alice/kept"}
    assert "no scheduler" in pool.run("python", "-c", ask, env=old_key, check=False, **alice).stderr


def test_a_member_learns_where_the_schedulers_are_now(pool, bob):
    pool.hosts["ws1"] = {"IP": pool.rig["ws1"].ip}
    pool.up()
    ask = "from maxrm.client import pools; print(pools.open_pool(None).address.schedulers['ws1'])"
    assert pool.python(ask, user="bob") == "ws1"
    later = f"import time; now = time.time; time.time = lambda: now() + 3600; {ask}"
    eventually(lambda: pool.python(later, user="bob") == pool.python(ask, user="bob") != "ws1")


def test_removing_a_host_ends_other_users_jobs_there(pool, bob):
    pool.job_in(pool.submit("--host", "ws3", "--", "sleep", "600", user="bob"), "running")
    del pool.hosts["ws3"]
    pool.up()
    eventually(lambda: not pool.rig["ws3"].processes("sleep 600"), timeout=10)


def test_down_ends_other_users_jobs_and_they_are_still_members_after_up(pool, bob):
    job = pool.submit("--no-restart", "--host", "ws2", "--", "sleep", "600", user="bob")
    pool.job_in(job, "running")
    pool.maxrm("down")
    eventually(lambda: not pool.rig["ws2"].processes("sleep 600"), timeout=10)
    pool.maxrm("up")
    assert pool.maxrm("run", "--", "whoami", user="bob").stdout == "bob\n"
