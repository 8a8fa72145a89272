"""Placement on real hosts, and what survives a killed service or a full disk."""

import signal

import pytest

from tests.rig import Pool, eventually

# Notes its start, then waits for a file and ends with status 7.
GATED = 'echo started >> "$0.starts"; until [ -e "$0.go" ]; do sleep 0.05; done; exit 7'


@pytest.fixture(scope="module")
def lab(make_module_rig):
    rig = make_module_rig("ws1", "ws2", "ws3")
    speeds = {"ws1": 1, "ws2": 1, "ws3": 0.2}
    hosts = {name: {"speed": s, "cpus": 40, "dedicated": "true"} for name, s in speeds.items()}
    return Pool(rig, hosts=hosts, xml='<placement predicted-load="0" latency="0"/>').up()


def test_a_slow_host_is_avoided(lab):
    job = lab.submit("--array", "1-6", "--", "true")
    lab.maxrm("wait", job)
    assert {task["host"] for task in lab.json("jobs", job)} <= {"ws1", "ws2"}


@pytest.mark.parametrize(("loaded", "other"), [("ws1", "ws2"), ("ws2", "ws1")])
def test_a_loaded_host_is_avoided(lab, loaded, other):
    load = lab.submit("--host", loaded, "--cpus", "30", "--", "sleep", "600")
    lab.job_in(load, "running")
    assert lab.maxrm("run", "--", "hostname").stdout.strip() == other
    assert loaded in lab.maxrm("why", "last").stdout
    lab.maxrm("cancel", load)
    lab.job_in(load, "cancelled")


def test_forty_jobs_run_at_once_on_one_host_with_a_stock_sshd(lab):
    meet = "mkdir -p met; touch met/{task}; until [ -e met.go ]; do sleep 0.5; done"
    job = lab.submit("--host", "ws2", "--array", "1-40", "--", "sh", "-c", meet)
    home = lab.rig.home("pool")
    eventually(lambda: len(list(home.glob("met/*"))) == 40, "all forty to be running")
    lab.rig.write("met.go", "")
    lab.maxrm("wait", job)


@pytest.mark.parametrize(
    ("host", "service"),
    [
        ("ws1", "maxrm.scheduler"),
        ("ws1", "maxrm.launch"),
        ("ws1", "maxrm.monitor_master"),
        ("ws2", "maxrm.monitor_slave"),
        ("ws2", "maxrm.runner"),
    ],
)
def test_a_job_that_ends_while_a_service_is_dead_has_run_once_and_has_its_status(
    lab, host, service
):
    job = lab.submit("--host", "ws2", "--", "sh", "-c", GATED, service)
    waiting = lab.submit("--after-any", job, "--", "true")
    starts = lab.rig.home("pool") / f"{service}.starts"
    eventually(starts.exists, "the job to start")
    # Supervisors are forks of the runner; the runner is the oldest.
    victim = min(lab.rig[host].processes(service), key=lambda p: (p.create_time(), p.pid))
    victim.send_signal(signal.SIGSTOP)
    lab.rig.write(f"{service}.go", "")
    eventually(lambda: not lab.rig["ws2"].processes(GATED), "the job to end")
    victim.kill()
    ended = lab.job_in(job, "failed")
    assert (ended["exit_code"], len(ended["attempts"])) == (7, 1)
    assert starts.read_text() == "started\n"
    lab.job_in(waiting, "completed")


def refuse_a_job(pool):
    """Submits until the journal's last room is gone, and returns the ids that were given out."""
    accepted = []
    for size in (99_000, 1):
        flags = ("--hold", "--", "echo", "x" * size)
        while (result := pool.maxrm("submit", *flags, check=False)).returncode == 0:
            accepted.append(result.stdout.strip())
        assert "the disk is full" in result.stderr
    return accepted


def test_jobs_run_on_past_their_lease_while_the_schedulers_disk_is_full(make_rig):
    rig = make_rig("ws1", "ws2")
    rig["ws1"].small_disk("/var/tmp/small")
    hosts = {"ws1": {}, "ws2": {"tags": "desk", "dedicated": "true"}}
    pool = Pool(rig, hosts=hosts, xml='<state dir="/var/tmp/small"/><jobs lease="5s"/>').up()
    count = "echo >> starts; until [ -e go ]; do echo >> beats; sleep 0.1; done"
    job = pool.submit("--tag", "desk", "--", "sh", "-c", count)
    pool.job_in(job, "running")
    beats = rig.home("pool") / "beats"

    def outlives_a_lease():
        wanted = beats.stat().st_size + 60
        eventually(lambda: beats.stat().st_size > wanted, "the job to run on", timeout=25)

    with rig["ws1"].full("/var/tmp/small"):
        accepted = refuse_a_job(pool)
        outlives_a_lease()
        rig["ws1"].kill("-m maxrm.scheduler", signal.SIGKILL)
        outlives_a_lease()
        assert "the disk is full" in pool.json("status")["problem"]
        rig.write("go", "")
    assert len(pool.job_in(job, "completed")["attempts"]) == 1
    assert (rig.home("pool") / "starts").read_text() == "\n"
    assert [each["id"] for each in pool.json("jobs")] == accepted


def test_on_a_full_disk_submit_fails_clearly_and_works_again_once_there_is_room(make_rig):
    rig = make_rig("ws1", "ws2")
    rig["ws1"].small_disk("/var/tmp/small")
    pool = Pool(rig, xml='<state dir="/var/tmp/small"/>').up()
    running = pool.submit("--host", "ws2", "--", "sh", "-c", GATED, "full")
    pool.job_in(running, "running")
    with rig["ws1"].full("/var/tmp/small"):
        # The journal's file may have a little room left; each job is bigger than a page.
        tries = (
            pool.maxrm("submit", "--hold", "--", "echo", "x" * 99_000, check=False)
            for _ in range(50)
        )
        accepted = []
        while (result := next(tries)).returncode == 0:
            accepted.append(result.stdout.strip())
        assert (result.returncode, result.stdout) == (1, "")
        assert "the disk is full" in result.stderr
        rig.write("full.go", "")
        assert pool.json("jobs")
    accepted.append(eventually(lambda: pool.submit("--hold", "--", "true"), "room to be noticed"))
    assert pool.job_in(running, "failed")["exit_code"] == 7
    assert [job["id"] for job in pool.json("jobs")] == accepted
    assert (rig.home("pool") / "full.starts").read_text() == "started\n"
