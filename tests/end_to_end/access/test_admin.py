"""alice is an admin without the pool's keys, and bob is an ordinary user."""

import csv
import io

import pytest

from tests.rig import Pool, eventually
from tests.rig.commands import PIPES

ALICE = {"user": "alice"}


@pytest.fixture(scope="module")
def lab(make_module_rig):
    xml = """
        <admin user="alice"/>
        <accounting rate="3600" currency="EUR"/>
        <group name="maths" users="bob" budget="1000"/>
        <power reboot="sh -c 'id -un >/var/tmp/door/rebooted-by'"/>
    """
    hosts = {"ws1": {"speed": 1}, "ws2": {"speed": 2, "department": "physics"}}
    for attributes in hosts.values():  # a guest gets no CPU time on a busy test machine
        attributes["dedicated"] = "true"
    pool = Pool(make_module_rig(*hosts), hosts=hosts, xml=xml).up()
    pool.join("alice")
    pool.join("bob")
    return pool


def admin(lab, *words, **options):
    return lab.maxrm("admin", *words, **ALICE, **options)


def last_acts(lab, count):
    acts = lab.json("admin", "audit", **ALICE)[-count:]
    return [(act["user"], act["action"], act["target"]) for act in acts]


def test_usage_is_what_the_job_really_used_on_both_sides_of_a_move(lab, require):
    require(not any(host["checkpoint_problem"] for host in lab.json("hosts")), "no checkpoints")
    program = (
        "import os, time\n"
        "def burn(until):\n"
        "    began = time.process_time()\n"
        "    while time.process_time() < began + until: pass\n"
        "burn(1); print('half', flush=True)\n"
        "while not os.path.exists('go'): time.sleep(0.1)\n"
        "burn(0.5)"
    )
    job = lab.submit("--movable", "--", "python", "-c", program, user="bob")
    eventually(lambda: "half" in lab.maxrm("logs", job, user="bob").stdout)
    first = lab.job(job)["host"]
    lab.maxrm("migrate", job, user="bob")
    lab.sh("touch go", user="bob")
    lab.maxrm("wait", job, user="bob")

    usage = lab.json("usage", "--by", "host,department", "--user", "bob")
    rows = {row["host"]: row for row in usage["rows"]}
    for host, row in rows.items():
        least_s = 1 if host == first else 0.5
        assert least_s - 0.05 <= row["cpu_s"] < least_s + 0.9, usage
    assert rows["ws2"]["department"] == "physics"
    cost = rows["ws1"]["cpu_s"] + 2 * rows["ws2"]["cpu_s"]
    assert (usage["total"]["jobs"], usage["total"]["cost"]) == (1, pytest.approx(cost))
    assert usage["budgets"][0]["spent"] == pytest.approx(cost)
    assert usage["total"]["peak_memory_mib"] > 0
    (row,) = csv.DictReader(io.StringIO(lab.maxrm("usage", "--by", "account", "--csv").stdout))
    assert (row["account"], row["currency"]) == ("maths", "EUR")
    assert f"{cost:.2f}" in lab.maxrm("usage", "--by", "month", "--since", "1d").stdout
    total = lab.json("admin", "statistics", **ALICE)["total"]
    assert (total["starts"], total["migrations"]) == (1, 1)
    assert total["saved_s"] > 0.9
    assert total["busy_cpu_s"] > total["harvested_cpu_s"] == 0


def test_an_admin_logs_in_as_themselves_even_to_a_drained_host(lab):
    admin(lab, "drain", "ws[2-2]", "--reason", "new disk")
    host = lab.json("hosts")[1]
    assert (host["state"], host["reason"]) == ("drained", "new disk")
    line = 'echo "$(id -un) $(hostname) $0"; exit 3'
    done = admin(lab, "login", "ws2", "--", "sh", "-c", line, "a $b", check=False)
    assert (done.stdout, done.returncode) == ("alice ws2 a $b\n", 3)
    admin(lab, "resume", "ws2")
    assert lab.host_states()["ws2"] == "available"
    assert last_acts(lab, 3) == [("alice", act, "ws2") for act in ("drain", "login", "resume")]


def test_kill_ends_own_processes_and_others_jobs_but_nothing_else(lab):
    job = lab.submit("--host", "ws2", "--", "sleep", "701", user="bob")
    lab.job_in(job, "running")
    private = lab.spawn("sleep", "702", user="bob", on="ws2")
    own = lab.spawn("sleep", "703", user="alice", on="ws2")

    def sleepers():
        listed = lab.json("admin", "ps", "ws2", **ALICE)
        found = {each["command"][1]: each for each in listed if each["command"][0] == "sleep"}
        assert [found[n]["job"] for n in ("701", "702", "703")] == [job, None, None]
        assert all(each["command"][-1] for each in listed)  # sshd pads its title with empty words
        return {seconds: str(each["pid"]) for seconds, each in found.items()}

    pids = eventually(sleepers)
    refused = admin(lab, "kill", "ws2", pids["703"], pids["702"], check=False)
    assert "is bob's, and no job of this pool" in refused.stderr
    assert own.poll() is None
    assert (
        "cannot be signalled"
        in admin(lab, "kill", "ws2", pids["701"], "-s", "USR1", check=False).stderr
    )
    assert (
        f"its job {job} is cancelled" in admin(lab, "kill", "ws2", pids["701"], pids["703"]).stdout
    )
    assert own.wait(30) != 0
    lab.job_in(job, "cancelled")
    assert private.poll() is None
    assert last_acts(lab, 2) == [("alice", "kill", "ws2"), ("alice", "cancel", f"job {job}")]
    lab.rig["ws2"].kill("sleep 702")
    private.wait(30)


def test_a_reboot_asks_first_drains_first_and_runs_the_pools_command_as_the_admin(lab):
    ws2 = lab.rig["ws2"]
    assert "pass --yes" in admin(lab, "reboot", "ws2", check=False).stderr
    terminal = "import pty; pty.spawn(['maxrm', 'admin', 'reboot', 'ws2'])"
    assert "Reboot ws2?" in lab.python(terminal, input="n\n", **ALICE)
    assert "it runs as you" in admin(lab, "reboot", "ws2", "--yes", check=False).stderr
    assert lab.host_states()["ws2"] == "available"

    ws2.sh("mkdir -m 777 /var/tmp/door")
    mark = ws2.path("/var/tmp/door/rebooted-by")
    job = lab.submit("--host", "ws2", "--", "sleep", "600", user="bob")
    lab.job_in(job, "running")
    with lab.spawn("maxrm", "admin", "reboot", "ws2", "-y", text=True, **PIPES, **ALICE) as reboot:
        try:
            assert "Jobs still on ws2: 1" in reboot.stderr.readline()
            assert not mark.exists()
        finally:
            lab.maxrm("cancel", job, user="bob")
        assert reboot.wait(60) == 0
    assert mark.read_text() == "alice\n"
    assert last_acts(lab, 1) == [("alice", "reboot", "ws2")]
    assert lab.host_states()["ws2"] == "drained"
