"""Jobs go on, in other namespaces, from exactly where they were."""

import signal
import sys

import pytest

from tests.released.install import unpack


def test_a_job_that_forks_between_moves_keeps_its_state_and_exit_status(user):
    script = "n=0; echo ready; while read x; do n=$((n + x)); sleep 600 & echo sum $n; "
    job = user.start("bash", "-c", script + "[ $x = 0 ] && exit $n; done")
    for number, total in ((3, 3), (4, 7), (5, 12)):
        job = user.move(job)
        job.call("type", f"{number}\n")
        user.expect(f"sum {total}")
    assert user.move(job).finish("0\n") == 12
    assert user.log == "ready\nsum 3\nsum 7\nsum 12\nsum 12\n"


def test_death_by_a_signal_is_seen_after_a_move(user):
    job = user.start("sh", "-c", "echo ready; read x; kill -9 $$")
    assert user.move(job).finish() == -9


def test_roots_job_moves_too(user, root):
    job = user.start("sh", "-c", "echo ready; read x; id -u", uid=0)
    assert user.move(user.move(job, uid=0), uid=0).finish() == 0
    assert user.log == "ready\n0\n"


def test_a_job_has_no_capabilities_before_or_after_a_move(user):
    show = "grep -E '^Cap(Prm|Eff|Amb)' /proc/$$/status"
    job = user.start("sh", "-c", f"{show}; echo ready; read x; {show}")
    user.move(job).finish()
    assert user.log.count("\t0000000000000000\n") == 6


def test_a_job_moves_to_a_host_where_its_user_is_in_other_groups(user, root):
    job = user.start("sh", "-c", "echo ready; read x; exit 3", groups=(20, 24, 44))
    job = user.move(job, groups=(20,))
    assert user.move(user.move(job), groups=(20, 24)).finish() == 3


def test_a_python_prompt_keeps_its_variables_modes_and_ctrl_c(user):
    job = user.start(sys.executable, "-q", terminal=True, ready=">>>")
    job.call("type", "x = 6 * 7; import time, termios; print('set', x)\n")
    user.expect("set 42\n>>>")
    job = user.move(job, terminal=True)
    # In one long sleep, Python would miss a signal that came just before it.
    job.call("type", "print('asleep', x + 1); any(map(lambda _: time.sleep(0.1), range(6000)))\n")
    user.expect("asleep 43")
    job = user.move(job, terminal=True)
    job.call("type", "\x03")
    user.expect("KeyboardInterrupt")
    assert job.finish("exit(x)\n") == 42


@pytest.mark.parametrize(
    ("parent", "terminal"), [("sh -c", True), ("script /dev/null -qec", False)]
)
def test_a_child_that_has_dev_tty_open_moves(user, parent, terminal):
    child = "sh -c 'exec 7<>/dev/tty; echo ready; read x <&7; exit $x'; exit $?"
    job = user.start(*parent.split(), child, terminal=terminal)
    job = user.move(user.move(job, terminal=terminal), terminal=terminal)
    assert job.finish("42\n") == 42


def test_terminals_of_the_group_tty_move_also_those_that_the_job_opened(user, root):
    mount = "mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts /dev/pts"
    how = {"terminal": True, "prefix": ["unshare", "-m", "sh", "-c", mount + ' && exec "$@"', "-"]}
    code = """
import os
near, far = os.openpty()
print("ready"); input()
os.write(far, b"*"); exit(os.read(near, 1)[0])
"""
    assert user.move(user.python(code, **how), **how).finish() == 42


def test_terminals_that_a_batch_job_opened_move_to_a_host_where_their_numbers_are_taken(user):
    """Here the source still holds them. Open MPI gives each rank such a terminal."""
    code = """
import os
near, far = os.openpty()
print("ready"); input()
os.write(far, b"*"); os.openpty(); os.stat(os.ttyname(far)); exit(os.read(near, 1)[0])
"""
    assert user.move(user.move(user.python(code))).finish() == 42


def test_temporary_files_open_or_closed_travel_in_the_image(user):
    tmpdir = user.folder / "tmp"
    user.environment["TMPDIR"] = str(tmpdir)
    script = """
        mkdir -p $TMPDIR/deep; cd $TMPDIR; echo closed >deep/a; ln -s $PWD/deep/a link
        exec 3>b; echo open >&3; echo ready; read x; echo again >&3; cat link b; touch later
    """
    job = user.start("sh", "-c", script)
    job.dump()
    job.finish()
    again = user.restore()
    assert not (tmpdir / "later").exists()
    assert again.finish() == 0
    assert user.log == "ready\nclosed\nopen\nagain\n"


def test_a_signal_that_waits_survives_even_if_the_job_was_stopped_twice(user):
    code = "import signal; signal.signal(10, lambda *_: print('got')); print('ready'); input()"
    job = user.python(code)
    job.call("freeze")
    job.call("signal", signal.SIGSTOP, signal.SIGUSR1)
    assert user.move(job).finish() == 0
    assert user.log == "ready\ngot\n"


def test_a_raw_terminal_is_still_raw_after_a_move(user):
    code = "import tty, os; tty.setraw(0); print('ready'); exit(os.read(0, 1)[0])"
    job = user.python(code, terminal=True)
    assert user.move(job, terminal=True).finish("\x03") == 3


def test_an_interactive_shell_keeps_its_foreground_command(user):
    job = user.start("bash", "--norc", terminal=True, ready="$ ")
    job.call("type", "sh -c 'echo in $((1 + 1)); read x; echo got $x'\n")
    user.expect("in 2")
    job = user.move(job, terminal=True)
    job.call("type", "seven\n")
    user.expect("got seven")
    assert job.finish("exit 4\n") == 4
    assert "Stopped" not in user.log


@pytest.mark.parametrize(("source_s", "target_s"), [(10**6, 0), (0, 10**6)])
def test_clocks_go_on_whatever_the_uptime_of_the_host(user, root, source_s, target_s):
    def up_for(seconds):
        return ["unshare", "-fT", f"--monotonic={seconds}", f"--boottime={seconds}"]

    code = """
import time
clocks = time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME
before = list(map(time.clock_gettime, clocks))
print("ready")
time.sleep(0.3)
input()
exit(not all(0.3 <= time.clock_gettime(c) - b < 300 for c, b in zip(clocks, before)))
"""
    job = user.move(user.python(code, prefix=up_for(source_s)), prefix=up_for(target_s))
    assert user.move(job).finish() == 0


def test_a_deleted_file_travels_in_the_image_even_if_mapped(user):
    code = """
import mmap, tempfile
file = tempfile.TemporaryFile(dir=".")
file.write(b"kept"); file.flush()
view = mmap.mmap(file.fileno(), 4)
print("ready"); input()
view[:1] = b"w"; file.seek(0); print(file.read().decode())
"""
    assert user.move(user.move(user.python(code))).finish() == 0
    assert user.log == "ready\nwept\n"
    assert not list(user.folder.glob("*deleted*"))


def test_memory_shared_with_a_child_is_still_shared_after_two_moves(user):
    code = """
import mmap, os
shared = mmap.mmap(-1, 4096)
shared[0] = 40
if os.fork():
    os.wait()
    exit(shared[0])
print("ready"); input()
shared[0] += 2
"""
    assert user.move(user.move(user.python(code))).finish() == 42


def test_an_image_of_the_first_release_is_restored(user):
    release = user.folder / "release"
    unpack("0.1.0", release, "tests/migrate/supervisor.py")
    (release / "tests/migrate/supervisor.py").rename(release / "supervisor.py")
    user.environment["TMPDIR"] = str(user.folder / "tmp")
    script = "mkdir $TMPDIR; echo 6 >$TMPDIR/a; echo ready; read x; exit $((x * $(cat $TMPDIR/a)))"
    old = user.start("sh", "-c", script, program=release / "supervisor.py")
    old.dump()
    old.end()
    assert not (user.images / "one/resources").exists()
    (user.folder / "tmp/a").unlink()
    assert user.move(user.restore()).finish("7\n") == 42


def test_a_job_is_caught_even_while_it_starts_programs_without_pause(user):
    code = """
import select, subprocess
print("ready")
while not select.select([0], [], [], 0)[0]:
    subprocess.run(["/bin/true"], check=True)
"""
    job = user.python(code)
    for _ in range(4):
        job = user.move(job)
    assert job.finish() == 0
