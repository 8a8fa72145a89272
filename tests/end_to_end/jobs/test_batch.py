"""Batch jobs of unprivileged users, on several hosts reached over SSH."""

import pytest

from tests.rig import Pool, eventually
from tests.rig.pool import BY_SPEED

# ws2 is the better host by far, so that a job goes to ws1 only if ws2 is passed over.
HOSTS = {"ws1": {"speed": 0.2}, "ws2": {"speed": 5, "cpus": 4, "gpus": 2, "tags": "a100"}}


@pytest.fixture(scope="module")
def pool(make_module_rig):
    pool = Pool(
        make_module_rig("ws1", "ws2"), hosts=HOSTS, xml=f'<queue name="long"/>{BY_SPEED}'
    ).up()
    eventually(lambda: set(pool.host_states().values()) == {"available"})
    pool.join("alice")
    return pool


def output(pool, id, user="pool"):
    pool.maxrm("wait", id, user=user)
    return pool.maxrm("logs", id, user=user).stdout


def test_a_host_that_lacks_the_jobs_folder_or_program_is_passed_over(pool):
    pool.sh("mkdir /var/tmp/here && cp /bin/hostname /var/tmp/here/program")
    pool.rig.write("where", "#!/bin/sh\nhostname; pwd\n")
    assert output(pool, pool.submit("where")) == "ws2\n/home/pool\n"
    assert output(pool, pool.submit("--chdir", "/var/tmp/here", "where")) == "ws1\n/var/tmp/here\n"
    assert output(pool, pool.submit("--", "/var/tmp/here/program")) == "ws1\n"


def test_jobs_that_run_together_get_gpus_of_their_own(pool):
    meet = "touch gpu{task}; until [ -e gpu1 -a -e gpu2 ]; do sleep 0.1; done"
    id = pool.submit(
        "--gpus", "1", "--array", "1-2", "--shell", f"{meet}; echo $CUDA_VISIBLE_DEVICES"
    )
    assert sorted(output(pool, f"{id}.{task}") for task in (1, 2)) == ["0\n", "1\n"]


def test_a_slurm_script_gets_the_partition_and_the_feature_that_the_pool_has(pool):
    text = "#!/bin/sh\n#SBATCH -p short,long -C a100 -c 3\nsrun printenv SLURM_JOB_NODELIST USER\n"
    pool.rig.write("job.sbatch", text, user="alice")
    done = pool.maxrm("submit", "job.sbatch", user="alice")
    id = done.stdout.strip()
    assert (done.stderr, output(pool, id, "alice")) == ("", "ws2\nalice\n")
    assert pool.job(id)["queue"] == "long"


def test_jobs_lists_the_callers_own_and_only_they_may_change_them(pool):
    id = pool.submit("--hold", "--", "true")
    assert pool.json("jobs", user="alice") == []
    assert id in [job["id"] for job in pool.json("jobs", "--all", user="alice")]
    assert pool.maxrm("cancel", id, user="alice", check=False).returncode == 1
    pool.maxrm("cancel", "--all", user="alice")
    assert [(job["id"], job["state"]) for job in pool.json("jobs")] == [(id, "held")]
    pool.maxrm("cancel", id)


def test_an_executor_runs_calls_on_another_host(pool):
    source = "import maxrm, os; print(maxrm.Executor(host='ws2').submit(os.uname).result()[1])"
    assert pool.python(source, user="alice") == "ws2"
