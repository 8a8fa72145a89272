"""Jobs on two real Slurm clusters that share a login node and an accounting database."""

import pytest

from tests.rig import Pool, eventually
from tests.rig.slurm import Slurm, why_no_slurm

ENDED = ("completed", "failed", "cancelled")


@pytest.fixture(scope="module")
def pool(make_module_rig, require):
    """The login node is known only by its certificate."""
    require(not why_no_slurm(), why_no_slurm())
    rig = make_module_rig("ws1")
    login, far = rig.add("login", maxrm=False), rig.add("far", maxrm=False)
    rig.write(".ssh/known_hosts", f"@cert-authority login {login.certify('-h', '-n', 'login')}\n")
    near = Slurm(login, cluster="near", accounting=login)
    far = Slurm(far, cluster="far", accounting=login)
    pool = Pool(rig, hosts={"ws1": {}}, xml='<cluster name="hpc" kind="slurm" login="login"/>').up()
    pool.near, pool.far = near, far
    return pool


def send(pool, name, directive, line):
    script = pool.rig.write(f"{name}.sbatch", f"#!/bin/sh\n#SBATCH {directive}\n{line}\n")
    return pool.submit("--cluster", "hpc", "--name", name, script)


def test_a_script_that_chooses_another_cluster_is_followed_and_cancelled_there(pool):
    line = "echo $SLURM_CLUSTER_NAME $SLURM_JOB_ID; until [ -e go ]; do sleep 0.1; done; exit 3"
    here, there = send(pool, "here", "-t 9", line), send(pool, "there", "--clusters=far", line)
    for id, name in ((here, "near"), (there, "far")):
        pool.job_in(id, "running")
        eventually(lambda id=id: pool.maxrm("logs", id).stdout, "its output")
        assert pool.maxrm("logs", id).stdout == f"{name} 1\n"
    pool.maxrm("cancel", there)
    pool.job_in(there, "cancelled")
    assert pool.far.jobs("there", "%T") == ["CANCELLED"]
    assert pool.near.jobs("here", "%T") == ["RUNNING"]

    again = send(pool, "again", "-M far", line)
    pool.job_in(again, "running")
    (pool.rig.home() / "go").touch()
    assert [pool.job_in(id, *ENDED)["exit_code"] for id in (here, again)] == [3, 3]


def test_a_job_over_its_groups_submit_limit_waits(pool):
    pool.near.manage("modify", "user", "pool", "where", "cluster=near", "set", "GrpSubmitJobs=1")
    try:
        first = send(pool, "first", "-t 9", "sleep 600")
        pool.job_in(first, "running")
        second = send(pool, "second", "-t 9", "true")
        eventually(lambda: "AssocGrpSubmitJobsLimit" in pool.job(second)["reason"], "the reason")
        assert pool.job(second)["state"] == "queued"
        pool.maxrm("cancel", first)
        assert pool.job_in(second, *ENDED, timeout=120)["state"] == "completed"
    finally:
        pool.near.manage("modify", "user", "pool", "set", "GrpSubmitJobs=-1")


def test_taking_the_cluster_out_of_the_pool_cancels_jobs_on_the_other_cluster_too(pool):
    pool.job_in(send(pool, "last", "-M far", "sleep 600"), "running")
    pool.xml = ""
    pool.up()
    eventually(lambda: pool.far.jobs("last", "%T") == ["CANCELLED"], "the job to end")
