"""Disturbs a running program, and judges it against its run in a plain shell."""

import contextlib
import itertools
import json
import re
import time
from collections import Counter
from dataclasses import dataclass

from maxrm.model.jobs import ENDED
from tests.migrate.scenarios import images, owner_typing
from tests.programs.lab import OWNER_IDLE_S, PATIENCE_S, JobRun, Lab
from tests.rig import eventually

HEAD_START_S = 1.0  # from READY to the command that disturbs the job
FREEZE_S = 6.0
# The programs that get a power cut, each with the log that must then hold every line once.
OWN_LOGS = {"py_own_log": "train-{job}.log"}
# These always listen on one port, so that no copy can move to a host where another runs.
FIXED_PORTS = {"py_dask"}


@dataclass(frozen=True)
class Result:
    """The outcome of one trial of one program.

    | Verdict | Means |
    |---|---|
    | moved | maxrm did what the trial asked, and the job ended as the plain run did |
    | refused | maxrm declined with a reason, and the job ended as the plain run did |
    | harmed | The job ended in any other way |
    | failed | Nothing was shown: the plain run failed, or the job ended before it was disturbed |
    """

    program: str
    trial: str
    verdict: str
    reason: str = ""
    stdout: tuple[str, ...] = ()
    stderr: tuple[str, ...] = ()

    def report(self):
        """The verdict and its reason, with the ends of the job's output."""
        lines = [f"{self.program}, {self.trial}: {self.verdict}: {self.reason}"]
        for name, stream in (("stdout", self.stdout), ("stderr", self.stderr)):
            lines += [f"    {name}| {line[:300]}" for line in stream[-10:]]
        return "\n".join(lines)


class _Verdict(Exception):
    """Ends a trial with a verdict other than `moved`, and its reason."""


def trials_of(program):
    """The names of the trials that apply to a program."""
    return [trial for trial in TRIALS if trial != "power-cut" or program.name in OWN_LOGS]


def run_trial(lab, program, trial):
    """Runs one of TRIALS, and returns its Result. The plain run goes on beside it, if need be."""
    plain = lab.plain_run(program)
    with contextlib.ExitStack() as stack:
        submit, disturb = TRIALS[trial]
        job = submit(stack, lab, program)
        verdict, reason, shown = "moved", "", job
        try:
            _await_ready(job)
            disturb(job)
        except _Verdict as early:
            verdict, reason = early.args
        except AssertionError as error:
            verdict, reason = "failed", str(error)
        info = _await_end(job)
        if problem := plain.problem():
            verdict, reason, shown = "failed", f"in a plain shell it {problem}", plain
        elif harm := _harm(job, info, plain) or _log_harm(job, plain) or _noise(lab, job):
            verdict, reason = "harmed", f"{harm} ({verdict}: {reason})" if reason else harm
        elif verdict == "moved" and (wrong := _wrong_hosts(info, _MOVES.get(trial, 0))):
            verdict, reason = "failed", wrong
        output = tuple(shown.stdout), tuple(shown.stderr)
        return Result(program.name, trial, verdict, reason, *output)


def _on_a_dedicated_host(stack, lab, program):
    if program.name in FIXED_PORTS:
        lab = stack.enter_context(Lab(desktops=0))
    return JobRun(lab, program, "--tag", "rack")


def _on_a_desktop(stack, lab, program):
    host = stack.enter_context(lab.desktop())
    job = JobRun(lab, program, "--tag", f"at-{host.name}")
    job.desktop = host
    return job


def _in_a_lab_of_its_own(stack, lab, program):
    # Other jobs must share neither the lost host nor so short a lease.
    own = stack.enter_context(Lab(desktops=0, xml='<jobs lease="5s"/>'))
    return JobRun(own, program, "--tag", "rack", "--checkpoint-every", "2s")


def _move_twice(job):
    for what in ("the first move", "the second move"):
        if _ask(job, "migrate", what)["state"] != "running":
            # A job that holds a file lock moves by way of the queue.
            eventually(lambda: job.info()["state"] in ("running", *ENDED), "the job to go on")


def _save_an_image(job):
    if not _ask(job, "checkpoint", "the checkpoint")["checkpoint_at"]:
        raise _Verdict("failed", "checkpoint succeeded, but the job has no image")


def _freeze(job):
    with owner_typing(job.desktop):
        eventually(lambda: job.info()["state"] in ("suspended", *ENDED), "the job to be frozen")
        time.sleep(FREEZE_S - OWNER_IDLE_S)
        _require_unfinished(job, job.info(), "the freeze")


def _cut_the_power(job):
    rig = job.lab.rig
    host = rig[job.info()["host"]]

    def saved_elsewhere():
        info = job.info()
        if info["state"] in ENDED and info["checkpoint_problem"]:
            raise _Verdict("refused", info["checkpoint_problem"])
        _require_unfinished(job, info, "an image was on a second host")
        copies = [image for other in rig if other is not host for image in images(other)]
        return info["checkpoint_at"] and any(not image.name.startswith(".") for image in copies)

    eventually(saved_elsewhere, "a periodic image on a second host")
    # There must be lines that the image does not know of.
    written = len(_own_log(job))
    eventually(lambda: len(_own_log(job)) > written + 2, "the job to go on logging")
    host.power_cut()
    if job.checksum:
        raise _Verdict("failed", "the program ended before the power cut")


# Each trial's way to submit a program, and its way to disturb it.
TRIALS = {
    "move": (_on_a_dedicated_host, _move_twice),
    "image": (_on_a_dedicated_host, _save_an_image),
    "freeze": (_on_a_desktop, _freeze),
    "power-cut": (_in_a_lab_of_its_own, _cut_the_power),
}
_MOVES = {"move": 2, "power-cut": 1}


def _await_ready(job):
    # Reading the log costs nothing, but asking for the job's state starts a Python.
    deadline = time.monotonic() + PATIENCE_S
    for turn in range(1, PATIENCE_S * 10):
        if "READY" in job.stdout:
            time.sleep(HEAD_START_S)
            return
        if time.monotonic() > deadline or (turn % 100 == 0 and job.info()["state"] in ENDED):
            break
        time.sleep(0.1)
    raise _Verdict("failed", "the job never printed READY")


def _ask(job, verb, what):
    """Runs `migrate` or `checkpoint`, and returns the job as that left it."""
    done = job.maxrm(verb, "--json", timeout=PATIENCE_S)
    info = job.info() if done.returncode else json.loads(done.stdout)
    if done.returncode and info["state"] not in ENDED:
        raise _Verdict("refused", f"{what}: {done.stderr.strip()}")
    _require_unfinished(job, info, f"{what} ({done.stderr.strip()})" if done.stderr else what)
    return info


def _require_unfinished(job, info, what):
    if info["state"] in ENDED or job.checksum:
        raise _Verdict("failed", f"the program ended before {what}")


def _await_end(job):
    """The job as it ended, or as it was when it was cancelled for taking too long."""
    try:
        job.maxrm("wait", timeout=PATIENCE_S)
    except AssertionError:
        info = job.info()
        job.maxrm("cancel")
        return info
    return job.info()


def _harm(job, info, plain):
    """How the job's result differs from the plain run's, or None if it does not."""
    starts = job.stdout.count("READY")
    fresh = [attempt for attempt in info["attempts"] if not attempt["restored"]]
    details = "; ".join(attempt["detail"] for attempt in info["attempts"] if attempt["detail"])
    if info["state"] not in ENDED:
        return f"it was still {info['state']} after {PATIENCE_S} s {info['reason']}".strip()
    if info["state"] != "completed":
        how = f"signal {info['signal']}" if info["signal"] else f"status {info['exit_code']}"
        return f"it ended as {info['state']}, with {how} {details}".strip()
    if len(fresh) > 1:
        return f"it started again from the beginning: {details or info['checkpoint_problem']}"
    if starts != 1:
        return f"it printed READY {starts} times"
    if job.checksum != plain.checksum:
        return f"it printed {job.checksum!r}, not {plain.checksum!r}"
    return None


def _own_log(run):
    return run.read(OWN_LOGS[run.program.name].format(job=getattr(run, "id", None)))


def _log_harm(job, plain):
    if job.program.name not in OWN_LOGS or _own_log(job) == _own_log(plain) != []:
        return None
    return (
        f"its own log of {len(_own_log(job))} lines is not the plain run's {len(_own_log(plain))}"
    )


def _noise(lab, job):
    """A line of stderr that the plain run lacks, unless two plain runs differ there too."""

    def masked(line):
        # Process ids, ports, times and the run's folder differ in any case.
        return re.sub(r"\d+", "0", line)

    def lines(run):
        return Counter(map(masked, run.stderr))

    first = lines(lab.plain_run(job.program))
    if not (extra := lines(job) - first):
        return None
    second = lab.plain_run(job.program, 1)
    if not second.problem() and lines(second) != first:
        return None
    example = next(line for line in job.stderr if masked(line) in extra)
    return f"its stderr has lines that the plain run's lacks, such as {example!r}"


def _wrong_hosts(info, moves):
    """Why the job's attempts do not show this many moves to another host, or None if they do."""
    hosts = [attempt["host"] for attempt in info["attempts"]]
    made = sum(here != there for here, there in itertools.pairwise(hosts))
    return None if made == moves else f"it ran on {', '.join(hosts)}, which is not {moves} moves"
