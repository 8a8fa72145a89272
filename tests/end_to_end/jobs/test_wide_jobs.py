"""Jobs on several hosts, with real steps and real MPI."""

import shutil

import pytest

from tests.migrate.scenarios import await_free, claimed, owner_typing, start_desktop
from tests.rig import Pool, eventually

HOSTS = ("ws1", "ws2", "ws3")
SAVING = """
trap 'touch saved-$MAXRM_RANK; exit 0' USR1
[ -e saved-$MAXRM_RANK ] && exit 0
touch up-$MAXRM_RANK
while :; do sleep 600 & wait; done
"""
SUM_OF_RANKS = r"""
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>
int main(int argc, char **argv) {
    int rank, sum; char host[64];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    gethostname(host, sizeof host);
    printf("%s %d\n", host, sum);
    fflush(stdout);
    if (argc > 1) pause();
    return MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def pool(make_module_rig):
    hosts = {name: {"cpus": "2"} for name in HOSTS}
    return Pool(make_module_rig(*HOSTS), hosts=hosts, owner={"idle": "2s", "grace": "1h"}).up()


def output(pool, *words):
    job = pool.submit(*words)
    ended = pool.maxrm("wait", job, check=False)
    assert ended.returncode == 0, (ended.stderr, pool.maxrm("logs", job, "--stderr").stdout)
    return sorted(pool.maxrm("logs", job).stdout.splitlines())


def test_a_step_runs_ranks_on_every_host_and_gives_the_highest_status(pool):
    rank = "echo $MAXRM_RANK/$MAXRM_SIZE $(hostname) $COLOUR; exit $MAXRM_RANK"
    line = f"COLOUR=red maxrm step --per-host 2 -- sh -c '{rank}'; echo status $?"
    lines = output(pool, "--nodes", "3", "--shell", line)
    (attempt,) = pool.job("last")["attempts"]
    hosts = [attempt["host"], *attempt["other_hosts"]]
    assert lines == [*(f"{n}/6 {hosts[n // 2]} red" for n in range(6)), "status 5"]


def test_srun_spreads_the_tasks_of_a_slurm_file(pool):
    task = "echo $SLURM_NODEID $SLURM_LOCALID $(cat)"
    pool.rig.write("a.sbatch", f"#!/bin/sh\n#SBATCH -N 2 -n 3\necho in | srun -l sh -c '{task}'\n")
    assert output(pool, "a.sbatch") == ["0: 0 0 in", "1: 0 1 in", "2: 1 0 in"]


def compiled(pool, mpi, require):
    require(shutil.which(f"mpicc.{mpi}"), f"needs {mpi}; run scripts/test")
    pool.rig.write("sum.c", SUM_OF_RANKS)
    pool.run(f"mpicc.{mpi}", "-o", f"sum-{mpi}", "sum.c")
    return "--nodes", "3", "--", f"mpirun.{mpi}", f"./sum-{mpi}"


def test_open_mpi_finds_the_hosts(pool, require):
    assert output(pool, *compiled(pool, "openmpi", require)) == [f"{host} 3" for host in HOSTS]


def test_mpich_finds_the_hosts_and_a_cancel_leaves_no_rank(pool, require):
    """The ranks stay, because MPICH 4.0 can deadlock by itself in MPI_Finalize over TCP."""
    job = pool.submit(*compiled(pool, "mpich", require), "stay")
    sums = [f"{host} 3" for host in HOSTS]
    eventually(lambda: sorted(pool.maxrm("logs", job).stdout.splitlines()) == sums, "the sums")
    pool.maxrm("cancel", job)
    pool.job_in(job, "cancelled")
    assert [host for host in HOSTS if pool.rig[host].processes("sum-mpich")] == []


def test_members_freeze_and_thaw_together_and_a_claim_saves_and_requeues_them(pool):
    flags = ["--nodes", "2", "--checkpoint-signal", "USR1"]
    job = pool.submit(*flags, "--", "maxrm", "step", "--", "sh", "-c", SAVING)
    eventually(lambda: pool.sh("ls up-0 up-1"), "both ranks")
    attempt = pool.job(job)["attempts"][0]
    first, second = pool.rig[attempt["host"]], pool.rig[attempt["other_hosts"][0]]

    def states():
        return {p.status() for host in (first, second) for p in host.processes("sleep 600")}

    start_desktop(second)
    with owner_typing(second):
        pool.job_in(job, "suspended")
        eventually(lambda: states() <= {"stopped", "tracing-stop"}, "every rank to freeze")
    eventually(lambda: states() == {"sleeping"}, "every rank to thaw")
    with claimed(second):
        attempts = pool.job_in(job, "completed")["attempts"]
    assert [each["outcome"] for each in attempts] == ["checkpointed", "completed"]
    assert second.name not in (attempts[1]["host"], *attempts[1]["other_hosts"])
    assert states() == set()
    await_free(pool, *HOSTS)
