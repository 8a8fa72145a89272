"""One pool through its life: up, crashes, edits, power cuts and down. The tests run in order."""

import pytest

from tests.rig import Pool, eventually

SERVICES = ("pool.keeper", "scheduler", "monitor_master", "monitor_slave", "pool.tender")


@pytest.fixture(scope="module")
def lab(make_module_rig):
    rig = make_module_rig("ws1", "ws2", "ws3", cron=True)
    rig["ws1"].run("crontab", "-", input="0 3 * * * true\n")
    rig["ws3"].power_cut()
    pool = Pool(rig)
    pool.keys = (rig.home() / ".ssh/authorized_keys").read_text()
    pool.result = pool.maxrm("up")
    return pool


def services_on(host):
    return {name for name in SERVICES if host.processes(f"-m maxrm.{name} ")}


def all_report(pool):
    eventually(lambda: "down" not in pool.host_states().values(), "every host to report")


def test_up_starts_each_hosts_services_and_says_what_it_added(lab):
    assert services_on(lab.rig["ws1"]) == set(SERVICES)
    assert services_on(lab.rig["ws2"]) == {"pool.keeper", "monitor_slave"}
    assert {name for name, state in lab.host_states().items() if state != "down"} == {"ws1", "ws2"}
    for added in ("authorized_keys", "@reboot", "/var/tmp/maxrm-6", ".config/maxrm"):
        assert added in lab.result.stdout
    assert "touch /var/tmp/maxrm-opt-out" in lab.result.stdout
    assert "ws2: services started" in lab.result.stderr
    assert "warning: ws3: unreachable" in lab.result.stderr
    status = lab.json("status", on="ws2")
    assert (status["pool"], status["master"], status["spares"]) == ("lab", "ws1", [])
    assert "Master:   ws1" in lab.maxrm("status").stdout


def test_the_pools_keys_open_no_shell(lab):
    for key in lab.rig["ws1"].sh("ls /var/tmp/maxrm-*/*/ssh/*_key").split():
        ssh = ("ssh", "-F", "/dev/null", "-o", "IdentitiesOnly=yes", "-i", key)
        lab.run(*ssh, "ws2", "touch opened", check=False, text=False)
    assert not (lab.rig.home() / "opened").exists()


def test_a_host_that_was_off_joins_by_itself_and_is_not_taken_for_its_owner(lab):
    lab.rig["ws3"].boot()
    all_report(lab)
    assert lab.host_states()["ws3"] == "available"
    assert lab.maxrm("run", "--host", "ws3", "--", "hostname").stdout == "ws3\n"


def test_crashed_services_restart(lab):
    victims = [lab.rig["ws1"].kill(f"-m maxrm.{name} ") for name in ("scheduler", "monitor_master")]
    victims.append(lab.rig["ws2"].kill("-m maxrm.monitor_slave "))
    eventually(lambda: not any(victim.is_running() for victim in victims))
    eventually(lambda: lab.maxrm("run", "--host", "ws2", "--", "true"))


def test_an_invalid_edit_changes_nothing(lab):
    deployment = next(lab.rig["ws1"].path("/var/tmp").glob("maxrm-*/*/deployment"))
    before = deployment.read_bytes()
    for xml, reason in (
        ('<host hostname="ws1" cpu="2"/>', "line 1: <host> has no attribute cpu"),
        ('<host hostname="ws1"/><state dir="/tmp"/>', "cannot move"),
        ('<host hostname="ws2"/>', "the queue and the history are on ws1"),
    ):
        file = lab.rig.write("edit.xml", f'<pool name="lab">{xml}</pool>')
        refusal = lab.maxrm("up", file, check=False)
        assert refusal.returncode == 1
        assert reason in refusal.stderr
    assert deployment.read_bytes() == before


def test_a_second_pool_on_the_same_port_is_told_to_join(lab):
    file = lab.rig.write("mine.xml", '<pool><host hostname="ws1 ws2"/></pool>', user="alice")
    assert "'maxrm join ws1'" in lab.maxrm("up", file, user="alice", check=False).stderr


def test_an_edit_is_applied_while_jobs_and_the_scheduler_run_on(lab):
    job = lab.submit("--host", "ws2", "--", "sleep", "600")
    lab.job_in(job, "running")
    scheduler = lab.rig["ws1"].processes("-m maxrm.scheduler ")
    lab.hosts = {"ws1": {}, "ws2": {"tags": "matlab", "cpus": 7}}
    lab.write_file()
    assert "owners" not in lab.maxrm("up").stdout
    hosts = {host["name"]: host for host in lab.json("hosts")}
    assert (set(hosts), hosts["ws2"]["cpus"]) == ({"ws1", "ws2"}, 7)
    assert not lab.rig["ws3"].processes("maxrm")
    assert lab.rig["ws1"].processes("-m maxrm.scheduler ") == scheduler
    assert lab.maxrm("run", "--tag", "matlab", "--", "hostname").stdout == "ws2\n"
    assert (lab.job(job)["state"], len(lab.job(job)["attempts"])) == ("running", 1)
    lab.maxrm("cancel", job)


def test_after_a_power_cut_of_every_host_the_pool_is_back_with_its_queue(lab):
    held = lab.submit("--hold", "--", "true")
    running = lab.submit("--host", "ws2", "--", "sh", "-c", "[ -e resumed ] || sleep 600")
    lab.job_in(running, "running")
    for host in lab.rig:
        host.power_cut()
    lab.rig.write("resumed", "")
    for host in lab.rig:
        host.boot()
    lab.job_in(held, "held")
    lab.job_in(running, "completed")


def test_down_leaves_only_the_history_and_up_finds_it(lab):
    job = lab.submit("--host", "ws2", "--", "sleep", "600")
    lab.job_in(job, "running")
    assert "Pool lab is down on 2 hosts" in lab.maxrm("down").stdout
    for host in lab.rig:
        eventually(lambda h=host: not h.processes("maxrm") + h.processes("sleep"), timeout=10)
    assert (lab.rig.home() / ".ssh/authorized_keys").read_text() == lab.keys
    assert lab.sh("crontab -l") == "0 3 * * * true"
    assert not list(lab.rig["ws2"].path("/var/tmp").iterdir())
    left = {path.name for path in lab.rig["ws1"].path("/var/tmp").glob("maxrm-*/*/*")}
    kept = ("journal", "history", "curves", "record")
    assert not [name for name in left if not name.startswith(kept)]
    assert "pool lab is down" in lab.maxrm("jobs", check=False).stderr
    lab.maxrm("up", cwd="/")
    assert lab.job("1")["state"] == "completed"
    eventually(lambda: lab.rig["ws2"].processes("sleep 600"), "the job to start again")


def test_a_new_pool_starts_on_a_spare_if_its_first_scheduler_is_off(make_rig):
    rig = make_rig("ws1", "ws2")
    rig["ws1"].power_cut()
    pool = Pool(rig, hosts={"ws2": {}, "ws1": {}}, schedulers=("ws1", "ws2")).up()
    assert pool.json("status")["master"] == "ws2"
