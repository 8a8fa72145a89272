"""Jobs go on, in other namespaces, from exactly where they were."""

import signal
import sys

import pytest

from tests.released.install import unpack


def test_a_job_that_forks_between_moves_keeps_its_state_and_exit_status(desk):
    script = "n=0; echo ready; while read x; do n=$((n + x)); sleep 600 & echo sum $n; "
    job = desk.start("bash", "-c", script + "[ $x = 0 ] && exit $n; done")
    for number, total in ((3, 3), (4, 7), (5, 12)):
        job = desk.move(job)
        job.call("type", f"{number}\n")
        desk.expect(f"sum {total}")
    assert desk.move(job).finish("0\n") == 12
    assert desk.log == "ready\nsum 3\nsum 7\nsum 12\nsum 12\n"


def test_death_by_a_signal_is_seen_after_a_move(desk):
    job = desk.start("sh", "-c", "echo ready; read x; kill -9 $$")
    assert desk.move(job).finish() == -9


def test_roots_job_moves_too(desk, root):
    job = desk.start("sh", "-c", "echo ready; read x; id -u", uid=0)
    assert desk.move(desk.move(job, uid=0), uid=0).finish() == 0
    assert desk.log == "ready\n0\n"


def test_a_job_has_no_capabilities_before_or_after_a_move(desk):
    show = "grep -E '^Cap(Prm|Eff|Amb)' /proc/$$/status"
    job = desk.start("sh", "-c", f"{show}; echo ready; read x; {show}")
    desk.move(job).finish()
    assert desk.log.count("\t0000000000000000\n") == 6


def test_a_job_moves_to_a_host_where_its_user_is_in_other_groups(desk, root):
    job = desk.start("sh", "-c", "echo ready; read x; exit 3", groups=(20, 24, 44))
    job = desk.move(job, groups=(20,))
    assert desk.move(desk.move(job), groups=(20, 24)).finish() == 3


def test_a_python_prompt_keeps_its_variables_modes_and_ctrl_c(desk):
    job = desk.start(sys.executable, "-q", terminal=True, ready=">>>")
    job.call("type", "x = 6 * 7; import time, termios; print('set', x)\n")
    desk.expect("set 42\n>>>")
    job = desk.move(job, terminal=True)
    # In one long sleep, Python would miss a signal that came just before it.
    job.call("type", "print('asleep', x + 1); any(map(lambda _: time.sleep(0.1), range(6000)))\n")
    desk.expect("asleep 43")
    job = desk.move(job, terminal=True)
    job.call("type", "\x03")
    desk.expect("KeyboardInterrupt")
    assert job.finish("exit(x)\n") == 42


def test_terminals_of_the_group_tty_move_also_those_that_the_job_opened(desk, root):
    mount = "mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts /dev/pts"
    how = {"terminal": True, "prefix": ["unshare", "-m", "sh", "-c", mount + ' && exec "$@"', "-"]}
    code = """
import os
near, far = os.openpty()
print("ready"); input()
os.write(far, b"*"); exit(os.read(near, 1)[0])
"""
    assert desk.move(desk.python(code, **how), **how).finish() == 42


def test_temporary_files_open_or_closed_travel_in_the_image(desk):
    tmpdir = desk.folder / "tmp"
    desk.environment["TMPDIR"] = str(tmpdir)
    script = """
        mkdir -p $TMPDIR/deep; cd $TMPDIR; echo closed >deep/a; ln -s $PWD/deep/a link
        exec 3>b; echo open >&3; echo ready; read x; echo again >&3; cat link b; touch later
    """
    job = desk.start("sh", "-c", script)
    job.dump()
    job.finish()
    again = desk.restore()
    assert not (tmpdir / "later").exists()
    assert again.finish() == 0
    assert desk.log == "ready\nclosed\nopen\nagain\n"


def test_a_signal_that_waits_survives_even_if_the_job_was_stopped_twice(desk):
    code = "import signal; signal.signal(10, lambda *_: print('got')); print('ready'); input()"
    job = desk.python(code)
    job.call("freeze")
    job.call("signal", signal.SIGSTOP, signal.SIGUSR1)
    assert desk.move(job).finish() == 0
    assert desk.log == "ready\ngot\n"


def test_a_raw_terminal_is_still_raw_after_a_move(desk):
    code = "import tty, os; tty.setraw(0); print('ready'); exit(os.read(0, 1)[0])"
    job = desk.python(code, terminal=True)
    assert desk.move(job, terminal=True).finish("\x03") == 3


def test_an_interactive_shell_keeps_its_foreground_command(desk):
    job = desk.start("bash", "--norc", terminal=True, ready="$ ")
    job.call("type", "sh -c 'echo in $((1 + 1)); read x; echo got $x'\n")
    desk.expect("in 2")
    job = desk.move(job, terminal=True)
    job.call("type", "seven\n")
    desk.expect("got seven")
    assert job.finish("exit 4\n") == 4
    assert "Stopped" not in desk.log


@pytest.mark.parametrize(("source_s", "target_s"), [(10**6, 0), (0, 10**6)])
def test_clocks_go_on_whatever_the_uptime_of_the_host(desk, root, source_s, target_s):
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
    job = desk.move(desk.python(code, prefix=up_for(source_s)), prefix=up_for(target_s))
    assert desk.move(job).finish() == 0


def test_a_deleted_file_travels_in_the_image_even_if_mapped(desk):
    code = """
import mmap, tempfile
file = tempfile.TemporaryFile(dir=".")
file.write(b"kept"); file.flush()
view = mmap.mmap(file.fileno(), 4)
print("ready"); input()
view[:1] = b"w"; file.seek(0); print(file.read().decode())
"""
    assert desk.move(desk.move(desk.python(code))).finish() == 0
    assert desk.log == "ready\nwept\n"
    assert not list(desk.folder.glob("*deleted*"))


def test_memory_shared_with_a_child_is_still_shared_after_two_moves(desk):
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
    assert desk.move(desk.move(desk.python(code))).finish() == 42


def test_an_image_of_the_first_release_is_restored(desk):
    release = desk.folder / "release"
    unpack("0.1.0", release, "tests/migrate/supervisor.py")
    (release / "tests/migrate/supervisor.py").rename(release / "supervisor.py")
    desk.environment["TMPDIR"] = str(desk.folder / "tmp")
    script = "mkdir $TMPDIR; echo 6 >$TMPDIR/a; echo ready; read x; exit $((x * $(cat $TMPDIR/a)))"
    old = desk.start("sh", "-c", script, program=release / "supervisor.py")
    old.dump()
    old.end()
    assert not (desk.images / "one/resources").exists()
    (desk.folder / "tmp/a").unlink()
    assert desk.move(desk.restore()).finish("7\n") == 42


def test_a_job_is_caught_even_while_it_starts_programs_without_pause(desk):
    code = """
import select, subprocess
print("ready")
while not select.select([0], [], [], 0)[0]:
    subprocess.run(["/bin/true"], check=True)
"""
    job = desk.python(code)
    for _ in range(4):
        job = desk.move(job)
    assert job.finish() == 0
