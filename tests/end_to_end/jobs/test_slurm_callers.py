"""Tools that call Slurm's commands run unchanged, while a job is moved under each."""

import sys

import pytest

from tests.rig import eventually
from tests.rig.commands import PATH, PIPES, finish

WORK = """
def work(number):
    import os, time
    with open("starts", "a") as starts:
        print(os.environ["MAXRM_JOB_ID"], file=starts)
    while not os.path.exists("go"):
        time.sleep(0.05)
    return number * number
"""
SUBMITIT = f"""
import submitit
{WORK}
executor = submitit.AutoExecutor(folder="logs")
executor.update_parameters(timeout_min=10, cpus_per_task=1)
jobs = executor.map_array(work, [3, 4])
print(executor.cluster, [job.result() for job in jobs], end=" ")
print(type(executor.submit(lambda: 1 / 0).exception()).__name__)
"""
SNAKEFILE = """
rule all:
    input: "twice.txt"
rule once:
    output: "once.txt"
    shell: "echo $MAXRM_JOB_ID >>starts; until [ -e go ]; do sleep 0.05; done; echo 7 >{output}"
rule twice:
    localrule: True
    input: "once.txt"
    output: "twice.txt"
    shell: "cat {input} {input} >{output}"
"""
DASK = f"""
import dask
from dask_jobqueue import SLURMCluster
from distributed import Client
{WORK}
dask.config.set({{"distributed.deploy.lost-worker-timeout": "1s"}})
with SLURMCluster(cores=1, memory="1GB", scheduler_options={{"dashboard": False}}) as cluster:
    cluster.adapt(minimum=1, maximum=1)
    with Client(cluster) as client:
        print(client.submit(work, 5).result())
"""
PARSL = f"""
import sys, parsl
from parsl.launchers import SrunLauncher
from parsl.providers import SlurmProvider
{WORK}
provider = SlurmProvider(launcher=SrunLauncher())
htex = parsl.HighThroughputExecutor(provider=provider, max_workers_per_node=1, address=sys.argv[1])
with parsl.load(parsl.Config(executors=[htex], strategy_period=1)):
    print(parsl.python_app(work)(6).result())
"""


class Caller:
    """A tool that runs in a folder of its own, with maxrm's commands first on its PATH."""

    def __init__(self, pool, name, file, text, *command):
        self.pool, self.folder = pool, pool.rig.home() / name
        pool.rig.write(f"{name}/{file}", text)
        pool.rig.write(f"{name}/starts", "")
        path = f"{pool.maxrm('slurm-commands').stdout.strip()}:{PATH}"
        self.process = pool.spawn(
            "env",
            "-C",
            name,
            f"PATH={path}",
            *(command or (sys.executable, file)),
            text=True,
            **PIPES,
        )

    def starts(self):
        if self.process.poll() is not None:
            pytest.fail("".join(self.process.communicate()))
        return (self.folder / "starts").read_text().split()

    def move_a_job(self):
        job = eventually(self.starts, "a task to start")[0]
        self.pool.maxrm("migrate", job)
        assert self.pool.job(job)["attempts"][0]["outcome"] == "migrated"
        return job

    def output(self):
        (self.folder / "go").touch()
        printed = finish(self.process, timeout=150).stdout.strip()
        eventually(lambda: not self.pool.json("jobs"), "the tool's jobs to end")
        return printed


pytestmark = pytest.mark.timeout(300)


def test_submitit(pool):
    caller = Caller(pool, "submitit", "main.py", SUBMITIT)
    job = caller.move_a_job()
    assert caller.output() == "slurm [9, 16] FailedJobError"
    assert (caller.folder / "starts").read_text().split().count(job) == 1


def test_snakemakes_slurm_plugin(pool):
    words = "--executor slurm --jobs 2 --slurm-init-seconds-before-status-checks 1"
    caller = Caller(pool, "snakemake", "Snakefile", SNAKEFILE, "snakemake", *words.split())
    job = caller.move_a_job()
    caller.output()
    assert (caller.folder / "twice.txt").read_text() == "7\n7\n"
    assert (caller.folder / "starts").read_text().split() == [job]


def test_dask_jobqueue(pool):
    """A worker ends when a move cuts its connection, and the cluster submits another."""
    caller = Caller(pool, "dask-jobqueue", "main.py", DASK)
    caller.move_a_job()
    assert caller.output() == "25"


def test_parsl(pool):
    caller = Caller(
        pool, "parsl-slurm", "main.py", PARSL, sys.executable, "main.py", pool.rig["ws1"].ip
    )
    job = caller.move_a_job()
    assert caller.output() == "36"
    assert (caller.folder / "starts").read_text().split() == [job]
