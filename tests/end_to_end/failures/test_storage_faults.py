"""A hung file server or a cleaned folder neither strands a job nor runs it twice."""

import shutil

from tests.migrate.scenarios import await_free
from tests.rig import Pool, eventually
from tests.rig.pool import BY_SPEED


def test_a_job_whose_folder_hangs_on_one_host_runs_on_another(make_rig):
    rig = make_rig("ws1", "ws2")
    pool = Pool(rig, hosts={"ws1": {"speed": 1}, "ws2": {"speed": 50}}, xml=BY_SPEED).up()
    await_free(pool, "ws1", "ws2")
    servers = {host.name: host.file_server("/run/share", "/home/pool") for host in rig}
    servers["ws2"].suspend()
    try:
        job = pool.submit("--no-restart", "--", "hostname", cwd="/run/share")
        attempts = pool.job_in(job, "completed")["attempts"]
    finally:
        servers["ws2"].resume()
    assert [(each["host"], each["outcome"]) for each in attempts] == [
        ("ws2", "not_started"),
        ("ws1", "completed"),
    ]
    assert attempts[0]["detail"] == "the file system of /run/share does not answer"


def test_a_job_runs_once_though_its_hosts_state_is_deleted_and_the_scheduler_restarts(make_rig):
    rig = make_rig("ws1", "ws2", "ws3")
    pool = Pool(rig).up()
    pool.join("alice")
    line = "hostname >>starts; until [ -e go ]; do sleep 0.1; done"
    job = pool.submit("--exclude", "ws1", "--", "sh", "-c", line, user="alice")
    host = rig[pool.job_in(job, "running")["host"]]
    old = rig["ws1"].processes("maxrm.scheduler")[0]
    old.suspend()
    (folder,) = host.path("/var/tmp").glob("maxrm-61002")
    shutil.rmtree(folder)
    old.kill()
    eventually(lambda: pool.job(job, user="alice")["can_move"], "the new scheduler to hear of it")
    (rig.home("alice") / "go").touch()
    assert len(pool.job_in(job, "completed")["attempts"]) == 1
    assert (rig.home("alice") / "starts").read_text() == f"{host.name}\n"
