"""A pool whose hosts have no user namespaces and no CRIU does all but move jobs."""

import time

from maxrm.migrate.probe import criu_advice
from tests.migrate.scenarios import Counter, owner_typing, start_desktop
from tests.rig import Pool, eventually


def test_without_namespaces_or_criu_a_job_is_frozen_in_place_and_doctor_has_the_remedy(make_rig):
    rig = make_rig("ws1", userns=False)
    rig.add("ws2").run("mount", "--bind", "/dev/null", "/usr/local/bin/criu", user="root")
    for host in rig:
        start_desktop(host)
    pool = Pool(rig, owner={"idle": "2s", "grace": "1s"}).up()

    def probed():
        hosts = pool.json("hosts")
        assert all(host["checkpoint_problem"] and host["state"] == "available" for host in hosts), (
            hosts
        )
        return [host["checkpoint_problem"] for host in hosts]

    first, second = eventually(probed)
    assert "namespaces" in first and "CRIU is not installed" in second
    advice = pool.maxrm("doctor", check=False).stdout
    assert "allow user namespaces" in advice and criu_advice() in advice
    assert "'maxrm up --install' copies it from one host to the others" in advice

    job = Counter(pool, "--time", "2h")
    assert job.submitted.stderr.count("warning") == 1 and "checkpoint" in job.submitted.stderr
    assert pool.maxrm("submit", "--", "true").stderr == ""
    assert pool.maxrm("migrate", job.id, check=False).returncode == 1
    host = job.host
    with owner_typing(host):
        pool.job_in(job.id, "suspended")
        time.sleep(3)  # well past the grace time, in which nothing must happen
        (process,) = host.processes(f"{job.name}.py")
        assert process.status() == "stopped"
    job.goes_on()
    assert len(job.finish()["attempts"]) == 1
