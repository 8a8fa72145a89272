"""What a job finds around it: scratch space, limits, its script's folder, and time to finish."""

import gzip
import os
import resource
import shutil
import sys

import pytest

from maxrm.wire.messages import orders
from tests.rig import eventually
from tests.runner.harness import RunnerHarness, gone


def printed(runner, line, **fields):
    end = runner.run("bash", "-c", line, **fields)
    assert end.outcome == "completed", (end, runner.output(end.job, "err"))
    return runner.output(end.job).decode().split()


@pytest.mark.parametrize(
    ("dialect", "names"),
    [
        (None, "$TMPDIR"),
        ("slurm", "$TMPDIR $SLURM_TMPDIR"),
        ("pbs", "$TMPDIR $PBS_JOBFS"),
        ("condor", "$TMPDIR $_CONDOR_SCRATCH_DIR $TMP $TEMP"),
    ],
)
def test_each_dialect_names_a_scratch_folder_that_goes_with_the_job(host, alice, dialect, names):
    folders = printed(alice, f"set -eu; touch $TMPDIR/a; echo {names}", dialect=dialect)
    assert len(set(folders)) == 1 and "/runner/tmp/" in folders[0]
    eventually(lambda: not host.path(folders[0]).exists())


def test_a_scratch_folder_is_empty_and_private_whatever_the_job_before_did(alice):
    for line in ("true", "touch $TMPDIR/.a", "chmod 755 $TMPDIR", "rmdir $TMPDIR"):
        printed(alice, line)
        assert printed(alice, "ls -A $TMPDIR; stat -c %a $TMPDIR") == ["700"]


def test_a_restore_never_cuts_back_a_log_that_tasks_share(alice, require):
    require(shutil.which("criu"), "CRIU is not installed")
    log = "/home/alice/shared.out"
    fields = {"output": log, "shared_logs": (log,), "movable": True}
    line = "echo one; until [ -e shared.go ]; do sleep 0.01; done; printf three"
    alice.shell(line, job="shared", **fields)
    image = alice.stop("shared", "evicted").image
    alice.run("sh", "-c", "echo two; touch shared.go", **fields)
    alice.start("bash", job="shared", attempt=2, image=image, **fields)
    assert alice.ended("shared", 2).outcome == "completed"
    assert alice.output("shared") == b"one\ntwo\nthree"


def test_a_chosen_tmpdir_is_kept_only_if_it_is_usable(alice):
    def seen(environment):
        return printed(alice, "set -e; mktemp >&2; echo $TMPDIR $TMP", environment=environment)

    assert seen(b"TMPDIR=/var/tmp\0TMP=/tmp") == ["/var/tmp", "/tmp"]
    assert seen(b"TMPDIR=/home/alice/new\0TMP=300") == ["/home/alice/new", "300"]
    for unusable in (b"/tmp/gone", b"/etc", b"/run/user/1/tmp"):
        tmpdir, tmp = seen(b"TMPDIR=%b\0TMP=%b" % (unusable, unusable))
        assert tmp == tmpdir and "/runner/tmp/" in tmpdir


@pytest.mark.parametrize("movable", [False, True])
def test_limits_are_clamped_to_the_hosts_and_do_not_reach_the_next_job(alice, movable):
    def seen(**ulimits):
        line = "ulimit -Ss; ulimit -Sn; ulimit -Sv; ulimit -St"
        return printed(alice, line, ulimits=ulimits, movable=movable)

    usual, most_files = seen(), resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert seen(stack=64 << 20, nofile=-1) == ["65536", str(most_files), *usual[2:]]
    assert seen(nofile=20, cpu=1, **{"as": 20 << 20}) == [usual[0], "20", "20480", "1"]
    assert seen() == usual


def test_a_job_that_uses_its_raised_limits_is_restored_with_them(host, require):
    require(shutil.which("criu"), "CRIU is not installed")

    def spawn(*argv, **options):
        return host.spawn("prlimit", "--nofile=1024:", *argv, user="bob", **options)

    program = (
        "import os, resource as r, time; os.dup2(0, 1999); print('up', flush=True)\n"
        "while not os.path.exists('go'): time.sleep(0.01)\n"
        "os.fstat(1999); print(r.getrlimit(r.RLIMIT_STACK)[0], r.getrlimit(r.RLIMIT_NOFILE)[0])"
    )
    fields = {"movable": True, "ulimits": {"stack": -1, "nofile": 2000}}
    with RunnerHarness(
        "/home/bob", spawn=spawn, outside=host.rig.home("bob"), root="/var/tmp"
    ) as bob:
        job = bob.shell(f'{sys.executable} -Sc "{program}"', **fields)
        end = bob.stop(job, "evicted")
        assert end.outcome == "checkpointed", end
        (bob.outside / "go").touch()
        bob.start("bash", job=job, attempt=2, image=end.image, **fields)
        end = bob.ended(job, 2)
        assert end.outcome == "completed", end
        assert bob.output(job) == b"up\n-1 2000\n"


def test_a_filter_may_finish_its_output_while_other_leftovers_are_killed(runner):
    end = runner.run("bash", "-c", "sleep 600 & seq 1000 > >(sleep 1; gzip > numbers.gz)")
    assert len(gzip.decompress((runner.outside / "numbers.gz").read_bytes()).split()) == 1000
    assert end.outcome == "completed"
    assert end.detail == "1 process was left running and killed (sleep)"


def test_a_filter_that_a_leftover_holds_open_ends_once_that_is_killed(runner):
    end = runner.run(
        "bash", "-c", "exec > >(gzip > held.gz); sleep 600 & sleep 600 & echo a; exit 3"
    )
    assert gzip.decompress((runner.outside / "held.gz").read_bytes()) == b"a\n"
    assert end.detail == "exit status 3; 2 processes were left running and killed (sleep)"


def test_a_cancel_does_not_wait_for_a_filter(runner):
    job = runner.shell("echo up; : > >(exec sleep 600)")
    eventually(lambda: [process.name() for process in runner.job_processes()] == ["sleep"])
    processes = runner.job_processes()
    assert "killed (sleep)" in runner.stop(job, "lost").detail
    assert gone(processes)


def test_mapped_files_are_no_memory_use_but_shared_memory_is(alice):
    with open(alice.outside / "big", "wb") as file:
        file.truncate(100 << 20)
    scan = "import mmap, time; m = {}; sum(m[::4096]); time.sleep({})"
    of_file = "mmap.mmap((f := open('big')).fileno(), 0, prot=mmap.PROT_READ)"
    end = alice.run(sys.executable, "-Sc", scan.format(of_file, 0.7), memory_mib=50)
    assert end.outcome == "completed" and end.peak_memory_mib < 50
    shared = scan.format("mmap.mmap(-1, 100 << 20)", 600)
    assert alice.run(sys.executable, "-Sc", shared, memory_mib=50).outcome == "memory_limit"


def test_a_script_that_runs_beside_its_file_is_restored_there(alice, require):
    require(shutil.which("criu"), "CRIU is not installed")
    printed(alice, "mkdir tools; echo 'exit 1' > tools/job.sh")
    script = b'echo up\nuntil [ -e go ]; do sleep 0.01; done\necho 42 > "${0%/*}/result"\n'
    fields = {"script": script, "script_path": "/home/alice/tools/job.sh", "movable": True}
    job = alice.start("job.sh", **fields)
    alice.expect(orders.AttemptStarted, job)
    eventually(lambda: alice.output(job))
    image = alice.stop(job, "evicted").image
    (alice.outside / "go").touch()
    alice.start("job.sh", job=job, attempt=2, image=image, **fields)
    assert alice.ended(job, 2).outcome == "completed"
    assert sorted(os.listdir(alice.outside / "tools")) == ["job.sh", "result"]


def test_a_script_in_a_folder_that_cannot_be_written_still_runs(host, alice):
    host.path("/etc/job.sh").write_bytes(script := b"echo $0\n")
    for text, expected in ((script, b"/etc/job.sh\n"), (script + b"# older\n", b"/script\n")):
        end = alice.run("job.sh", script=text, script_path="/etc/job.sh")
        assert alice.output(end.job).endswith(expected)
