"""Leaving an interactive job, and coming back to it."""

import sys

from tests.end_to_end.interactive.lab import start_lab
from tests.launch.terminal import Terminal
from tests.migrate.scenarios import await_free, claimed, owner_typing, start_desktop
from tests.rig import eventually

DETACH = "\x1dd"
PROMPT = ("--", sys.executable, "-q")
FULL_SCREEN = """
import curses
def main(screen):
    screen.addstr(0, 0, "the title")
    for number in range(60_000):
        screen.addstr(5, 0, f"{number} {number * 7919 % 1000} " * 3)
        screen.refresh()
    open("drawn", "w").close()
    while screen.getch() != ord("q"):
        screen.refresh()
curses.wrapper(main)
"""


def remembers(lab, job, **options):
    """Attaches to a Python prompt whose x is 42, and leaves again."""
    with Terminal(lab, "maxrm", "attach", job, **options) as terminal:
        terminal.expect("x = 6 * 7")
        terminal.type("print('x is', x)\r")
        terminal.expect("x is 42")
        terminal.type(DETACH)
        assert terminal.status() == 0


def prompt_with_x(lab, *flags):
    job = lab.detached(*flags, *PROMPT)
    with Terminal(lab, "maxrm", "attach", job) as terminal:
        terminal.expect(">>> ")
        terminal.type("x = 6 * 7\r")
        terminal.expect("x = 6 * 7")  # the prompt alone may be one that was drawn again
        terminal.expect("\n>>> ")
    eventually(lambda: lab.job(job)["detached"], "the loss of its client to detach it")
    return job


def test_the_key_detaches_and_another_machine_attaches_after_a_move(lab):
    with Terminal(lab, "maxrm", "run", "--movable", *PROMPT) as terminal:
        terminal.expect(">>> ")
        terminal.type("x = 6 * 7\r")
        terminal.expect(">>> ")
        terminal.type(DETACH)
        terminal.expect("goes on; 'maxrm attach")
        assert terminal.status() == 0
    job = eventually(lambda: lab.job("last")["detached"] and lab.job("last")["id"])
    lab.maxrm("migrate", job)
    remembers(lab, job, on="ws3")


def test_a_second_client_takes_over_follows_a_move_and_gets_the_exit_status(lab):
    job = prompt_with_x(lab)
    with Terminal(lab, "maxrm", "attach", job) as first:
        first.expect(">>> ")
        with Terminal(lab, "maxrm", "attach", job) as second:
            first.expect("another client has attached")
            assert first.status() == 0
            lab.maxrm("migrate", job)
            second.expect("moved to")
            second.type("print('x is', x); exit(5)\r")
            second.expect("x is 42")
            assert second.status() == 5
            assert second.screen.count(b"x = 6 * 7") == 1


def test_a_full_screen_is_drawn_again_although_its_output_has_long_been_dropped(lab):
    job = lab.detached("--env", "TERM=xterm", "--", sys.executable, "-c", FULL_SCREEN)
    eventually((lab.rig.home("alice") / "drawn").exists)
    with Terminal(lab, "maxrm", "attach", job) as terminal:
        terminal.expect("\x1b[?1049h")
        terminal.expect("the title")
        terminal.type("q")
        assert terminal.status() == 0


def test_output_never_blocks_a_detached_job_and_its_end_is_kept(lab):
    job = lab.detached("-T", "--shell", "head -c 30000000 /dev/zero; echo last words; exit 4")
    lab.maxrm("wait", job, check=False)
    assert lab.maxrm("logs", job).stdout.endswith("\0last words\n")
    late = lab.maxrm("attach", job, check=False)
    assert (late.returncode, late.stderr.endswith("last words\n")) == (4, True)


def test_with_no_free_host_a_detached_job_is_saved_and_waits(lab):
    job = prompt_with_x(lab)
    with claimed(lab.rig["ws2"]), claimed(lab.rig["ws3"]):
        waiting = lab.job_in(job, "queued")
        assert (waiting["detached"], bool(waiting["last_checkpoint_at"])) == (True, True)
        with Terminal(lab, "maxrm", "attach", job) as terminal:
            terminal.expect("is saved, and is queued")
            terminal.type("\x03")
            assert terminal.status() == 0
    remembers(lab, job)
    await_free(lab, "ws2", "ws3")


def test_a_detached_job_freezes_for_the_owner_and_answers_when_somebody_attaches(lab):
    job = prompt_with_x(lab, "--not-movable")
    host = lab.host_of(job)
    start_desktop(host)
    with owner_typing(host):
        lab.job_in(job, "suspended")
        remembers(lab, job)
        lab.job_in(job, "suspended")


def test_an_idle_job_is_put_aside_until_it_is_attached_or_ended_if_it_cannot_be_saved(make_rig):
    lab = start_lab(make_rig("ws1", "ws2"), xml='<jobs detached-idle="3s"/>')
    busy = lab.detached("--shell", "while sleep 0.5; do echo; done")
    unmovable = lab.detached("--not-movable", "--", "sleep", "600")
    job = lab.detached("--shell", "echo x = 6 \\* 7; exec python -qic x=42")
    assert "idle for 3s, so it was saved" in lab.job_in(job, "held")["reason"]
    assert "idle for 3s" in lab.job_in(unmovable, "cancelled")["reason"]
    assert not lab.rig["ws2"].processes("-qic")
    remembers(lab, job)
    assert len(lab.job(busy)["attempts"]) == 1
