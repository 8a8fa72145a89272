"""Which CPUs a job gets: the claims by themselves, and real jobs of two users on one host."""

import itertools
import os
import shutil
import sys
from collections import Counter

import pytest

from maxrm.runner.job_setup.cpu_claims import CpuClaims, CpuLoad, number_hyperthreads
from maxrm.wire.messages import orders
from tests.rig import eventually
from tests.runner.harness import RunnerHarness, new_pool_id

TWO_CORES = {0: 0, 2: 0, 1: 1, 3: 1}  # CPUs 0 and 1 are one core, and 2 and 3 the other
FOUR_CORES = dict.fromkeys(range(4), 0)
IDLE, OWNER, GUEST = CpuLoad(0, 0), CpuLoad(1, 1), CpuLoad(1, 0)
THREADS = """import threading, time
for _ in 1, 2: threading.Thread(target=time.sleep, args=[600]).start()
print('up', flush=True)"""


@pytest.fixture
def claim():
    prefix, made = new_pool_id(), []

    def claim(cpus, count=1, preferred=()):
        made.append(CpuClaims(cpus, prefix))
        made[-1].take(count, preferred)
        return made[-1]

    yield claim
    for claims in made:
        claims.release()


def test_hyperthreads_are_numbered_within_their_cores(tmp_path):
    for cpu, siblings in enumerate(["0-1", "0-1", "2-3", "2-3"]):
        (tmp_path / f"cpu{cpu}/topology").mkdir(parents=True)
        (tmp_path / f"cpu{cpu}/topology/thread_siblings_list").write_text(siblings)
    assert list(number_hyperthreads(range(4), tmp_path).items()) == list(TWO_CORES.items())
    assert number_hyperthreads([1, 2, 7], tmp_path) == {1: 0, 2: 0, 7: 0}


def test_whole_cores_are_used_before_hyperthreads_and_again_once_they_are_free(claim):
    jobs = [claim(TWO_CORES, preferred=[1]) for _ in range(3)]
    assert [job.held for job in jobs] == [{0}, {2}, {1}]
    jobs[1].release()
    jobs[2].spread_out(dict.fromkeys(range(4), IDLE), guest=False)
    assert jobs[2].held == {2}


def test_more_jobs_than_cpus_are_spread_evenly_as_they_come_and_go(claim):
    jobs = [claim(FOUR_CORES, count) for count in (1, 3, 2, 1, 1, 9)]
    assert [len(job.held) for job in jobs] == [1, 3, 2, 1, 1, 4]
    while jobs:
        use = Counter(cpu for job in jobs for cpu in job.held)
        assert max(use.values()) - min(use[cpu] for cpu in FOUR_CORES) <= 1
        jobs.pop(0).release()
        for job in jobs * 2:
            job.spread_out({}, guest=False)


def test_a_guest_leaves_the_cpu_that_the_owner_uses_and_does_not_go_back(claim):
    job = claim(FOUR_CORES, 2)
    loads = {0: GUEST, 1: OWNER, 2: OWNER, 3: IDLE}
    job.avoid_other_work(loads, own_use=1.0)
    assert job.held == {0, 3}
    job.avoid_other_work(loads | {2: IDLE, 3: GUEST}, own_use=2.0)
    assert job.held == {0, 3}


def test_a_guest_would_rather_share_a_cpu_than_take_the_owners(claim):
    first, _, third = (claim({0: 0, 1: 0}, preferred=[cpu]) for cpu in (0, 1, 1))
    first.release()
    third.spread_out({0: OWNER, 1: GUEST}, guest=True)
    assert third.held == {1}


@pytest.fixture
def cpus(require):
    require(len(found := os.sched_getaffinity(0)) > 1, "the machine has one CPU")
    return found


def masks(runner):
    """Those of all threads of the user's jobs."""
    threads = [thread for process in runner.job_processes() for thread in process.threads()]
    return [os.sched_getaffinity(thread.id) for thread in threads]


@pytest.mark.parametrize("fields", [{}, {"movable": True}, {"memory_mib": 99}])
def test_a_job_sees_as_many_cpus_as_it_asked_for(alice, cpus, fields):
    def seen(**more):
        return int(alice.output(alice.run("nproc", **fields, **more).job))

    assert [seen(), seen(cpus=2), seen(cpus=9999), seen(all_cpus=True)] == [1, 2, *[len(cpus)] * 2]


def test_jobs_of_two_users_share_a_cpu_only_while_none_is_free(host, alice, cpus):
    with RunnerHarness.on(host, "bob") as bob:
        wide = alice.shell("echo up; exec sleep 600", cpus=len(cpus) - 1)
        bob.shell("echo up; exec sleep 600")
        assert masks(bob) == [cpus - masks(alice)[0]]
        alice.order(orders.SetPaused(wide, 1, True))
        bob.shell("echo up; exec sleep 600")
        eventually(lambda: len(set.union(*masks(bob))) == 2, "a frozen job's CPU to be used")
        alice.stop(wide)


def test_a_program_that_binds_itself_to_another_jobs_cpu_is_brought_back(alice, cpus):
    first = alice.shell("echo up; exec sleep 600")
    (taken,) = masks(alice)[0]
    second = alice.shell(f"exec taskset -c {taken} sh -c 'echo up; exec sleep 600'")
    eventually(lambda: sorted(map(len, [*masks(alice), set.union(*masks(alice))])) == [1, 1, 2])
    alice.stop(first), alice.stop(second)


def test_every_thread_of_a_restored_job_is_on_a_cpu_that_is_free_there(alice, cpus, require):
    require(shutil.which("criu"), "CRIU is not installed")
    job = alice.shell(f'{sys.executable} -Sc "{THREADS}"; true', movable=True)
    image = alice.stop(job, "evicted").image
    wide = alice.shell("echo up; exec sleep 600", cpus=len(cpus) - 1)
    alice.start("bash", job=job, attempt=2, movable=True, image=image)
    alice.expect(orders.AttemptStarted, job, attempt=2)
    use = Counter(cpu for mask in masks(alice) for cpu in mask)
    assert sorted(use.values()) == [1] * (len(cpus) - 1) + [4]
    alice.stop(wide), alice.stop(job, attempt=2)


def test_a_job_leaves_a_cpu_that_other_work_keeps_busy(host, alice, cpus):
    """The host's counters are written here, since no CPU is idle while other tests run."""
    job = alice.shell("echo up; exec sleep 600")
    (first,) = masks(alice)
    rounds = itertools.count(100, 100)

    def moved():
        ticks = next(rounds)
        use = {cpu: f"{ticks} 0 0 0 0" if cpu in first else f"0 0 0 {ticks} 0" for cpu in cpus}
        lines = ["cpu", *(f"cpu{cpu} {counters}" for cpu, counters in use.items()), ""]
        with open(host.path("/run/stat"), "r+") as counters:
            counters.write("\n".join(lines))
        return masks(alice)[0].isdisjoint(first)

    host.sh("touch /run/stat && mount --bind /run/stat /proc/stat", user="root")
    try:
        eventually(moved, "the job to move to an idle CPU")
    finally:
        host.sh("umount --lazy /proc/stat", user="root")
    alice.stop(job)
