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


def test_a_pbs_file_gets_its_node_file_and_logs_under_its_umask(pool):
    pool.rig.write("b.pbs", "#PBS -l nodes=2:ppn=2 -W umask=0027 -o b.log\nuniq -c $PBS_NODEFILE\n")
    lines = output(pool, "b.pbs")
    (attempt,) = pool.job("last")["attempts"]
    hosts = sorted([attempt["host"], *attempt["other_hosts"]])
    assert [line.split() for line in lines] == [["2", host] for host in hosts]
    assert (pool.rig.home() / "b.log").stat().st_mode & 0o777 == 0o640


def test_condors_parallel_universe_runs_the_program_on_each_host(pool):
    pool.rig.write("c.sub", "universe=parallel\nexecutable=/bin/hostname\nmachine_count=3\nqueue\n")
    assert output(pool, "c.sub") == list(HOSTS)


def compiled(pool, mpi, require):
    require(shutil.which(f"mpicc.{mpi}"), f"needs {mpi}; run scripts/test")
    pool.rig.write("sum.c", SUM_OF_RANKS)
    pool.run(f"mpicc.{mpi}", "-o", f"sum-{mpi}", "sum.c")
    return "--nodes", "3", "--", f"mpirun.{mpi}", f"./sum-{mpi}"


def test_open_mpi_finds_the_hosts(pool, require):
    assert output(pool, *compiled(pool, "openmpi", require)) == [f"{host} 3" for host in HOSTS]


def test_srun_starts_an_mpi_program_as_one_world(pool, require):
    compiled(pool, "openmpi", require)
    script = "#!/bin/sh\n#SBATCH -N 3\nsrun ./sum-openmpi\n"
    assert output(pool, pool.rig.write("mpi.sbatch", script)) == [f"{host} 3" for host in HOSTS]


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


def waiting_ranks(pool, name):
    """A job on ws2 and ws3 whose ranks wait for a file, and then print their numbers."""
    rank = f"touch {name}-$MAXRM_RANK; until [ -e {name} ]; do sleep 0.11; done; echo $MAXRM_RANK"
    job = pool.submit(
        "--nodes", "2", "--exclude", "ws1", "--", "maxrm", "step", "--", "sh", "-c", rank
    )
    eventually(lambda: pool.sh(f"ls {name}-0 {name}-1"), "both ranks")
    return job


def test_a_step_outlasts_the_loss_of_the_scheduler_and_its_launcher(pool):
    job = waiting_ranks(pool, "outlasts")
    for service in ("maxrm.launch", "maxrm.scheduler"):
        pool.rig["ws1"].kill(service)
    pool.rig.write("outlasts", "")
    assert len(pool.job_in(job, "completed")["attempts"]) == 1
    assert sorted(pool.maxrm("logs", job).stdout.split()) == ["0", "1"]


def test_a_lost_member_ends_the_attempt_everywhere_and_the_job_starts_again(make_rig):
    pool = Pool(make_rig(*HOSTS), xml='<jobs lease="8s"/>').up()
    job = waiting_ranks(pool, "lost")
    attempt = pool.job(job)["attempts"][0]
    first, second = pool.rig[attempt["host"]], pool.rig[attempt["other_hosts"][0]]
    second.power_cut()
    pool.job_in(job, "queued")
    eventually(lambda: not first.processes("MAXRM_RANK"), "the first host's rank to go")
    second.boot()
    pool.rig.write("lost", "")
    pool.up()
    outcomes = [each["outcome"] for each in pool.job_in(job, "completed")["attempts"]]
    assert (outcomes[0], outcomes[-1]) == ("lost", "completed")
    assert sorted(pool.maxrm("logs", job).stdout.split()) == ["0", "1"]


def test_a_step_starts_on_a_host_whose_disk_has_filled(make_rig):
    pool = Pool(make_rig(*HOSTS, disk_size="100m")).up()
    line = "until [ -e filled ]; do sleep 0.1; done; maxrm step -- hostname"
    job = pool.submit("--nodes", "2", "--exclude", "ws1", "--shell", line)
    (second,) = pool.job_in(job, "running")["attempts"][0]["other_hosts"]
    with pool.rig[second].full("/var/tmp"):
        pool.rig.write("filled", "")
        eventually(lambda: pool.sh(f"cat maxrm-{job}.out maxrm-{job}.err").count("ws") > 1)
    assert sorted(pool.maxrm("logs", job).stdout.split()) == ["ws2", "ws3"]


def test_a_step_waits_while_the_first_hosts_disk_is_full(make_rig):
    pool = Pool(make_rig(*HOSTS, disk_size="100m")).up()
    line = "until [ -e filled ]; do sleep 0.1; done; maxrm step -- hostname"
    job = pool.submit("--nodes", "2", "--exclude", "ws1", "--shell", line)
    with pool.rig[pool.job_in(job, "running")["host"]].full("/var/tmp"):
        pool.rig.write("filled", "")
        eventually(lambda: "waits for room" in pool.sh(f"cat maxrm-{job}.err"), "its warning")
    pool.job_in(job, "completed")
    assert sorted(pool.maxrm("logs", job).stdout.split()) == ["ws2", "ws3"]
    assert pool.sh(f"cat maxrm-{job}.err").count("\n") == 0
