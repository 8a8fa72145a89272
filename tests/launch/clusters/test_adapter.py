"""The adapter and its real login side, against stand-ins for a Slurm that misbehaves."""

import ast
import os
import subprocess
import sys

import pytest

from maxrm.launch.clusters import adapter as adapting
from maxrm.launch.clusters.access import forced_line
from maxrm.launch.clusters.adapter import ClusterAdapter
from maxrm.launch.clusters.session import LoginNodeSession, source_of
from maxrm.launch.clusters.slurm import Slurm, directives_of
from maxrm.model.errors import Refused
from maxrm.model.pools.config import ClusterConfig
from maxrm.wire.messages.link import Ordered
from maxrm.wire.messages.orders import ClusterAsk, ForgetAttempt, Launch, StartAttempt, StopAttempt

HPC = ClusterConfig(name="hpc", kind="slurm", login="login")


class Login:
    """A home folder, and sessions that run the forced command in it."""

    def __init__(self, home):
        self.home, self.children, self.said = home, [], []
        (home / "records").mkdir()
        (home / "records/allowed").touch()
        path = f"{home}:{os.path.dirname(sys.executable)}:/usr/bin:/bin"
        (home / ".bash_profile").write_text(f"PATH={path}; printf Welcome\n")
        self.program("sbatch", "wc -l <~/calls")
        self.program("squeue", "true")
        self.program("scancel", "true")

    def program(self, name, body):
        (self.home / name).write_text(f'#!/bin/sh\necho {name} "$@" >>~/calls\n{body}\n')
        (self.home / name).chmod(0o755)

    def calls(self, name):
        return [c for c in (self.home / "calls").read_text().splitlines() if c.startswith(name)]

    def adapter(self, user="ann"):
        line = forced_line("KEY", "abc", "hpc", "ann")
        command = line[line.index('"') + 1 : line.rindex('"')].replace('\\"', '"')
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        child = subprocess.Popen(command, shell=True, env={"HOME": self.home}, bufsize=0, **pipes)
        self.children.append(child)
        session = LoginNodeSession(Pipes(child), "hpc", user, "records", "join")
        return ClusterAdapter(session, Slurm(), HPC, user, self.said.append)

    def roster(self, adapter, *orders, epoch=1):
        for order in orders:
            adapter.handle(Ordered(epoch, order))
            adapter.work()
        adapter.work()
        return self.said[-1]


class Pipes:
    def __init__(self, child):
        self.sendall, self.recv = child.stdin.write, child.stdout.read


@pytest.fixture
def login(tmp_path, monkeypatch):
    for pause in ("_MIN_POLL_S", "_MAX_POLL_S"):
        monkeypatch.setattr(adapting, pause, 0)
    made = Login(tmp_path)
    yield made
    for child in made.children:
        child.communicate()


def start(job):
    return StartAttempt(job, 1, Launch(command=("true",), cluster=ClusterAsk(named=True)), 0, 0)


def test_one_call_lists_all_jobs_and_a_new_adapter_submits_none_again(login):
    login.program("sbatch", "grep -c sbatch ~/calls")
    login.program("squeue", 'for id in 1 2 3; do echo "$id|PENDING|0|1|0:00|Priority|x"; done')
    login.roster(login.adapter(), *map(start, "789"))
    before = len(login.calls("squeue"))
    successor = login.adapter()
    notes = sorted(each.note for each in login.roster(successor).live)
    assert notes == [f"Slurm job {id} on hpc: pending (Priority)" for id in "123"]
    assert len(login.calls("squeue")) == before + 1
    login.roster(login.adapter(), *map(start, "789"))
    assert len(login.calls("sbatch")) == 3


@pytest.mark.parametrize("squeue", ["echo Unable to contact >&2; exit 1", "echo gibberish"])
def test_no_job_counts_as_ended_while_slurm_does_not_answer(login, squeue):
    login.program("squeue", squeue)
    roster = login.roster(login.adapter(), start("7"))
    assert not roster.ended and "does not answer" in roster.live[0].note


def test_a_job_over_the_submit_limit_waits_and_can_be_cancelled(login):
    login.program("sbatch", "echo sbatch: error: QOSMaxSubmitJobPerUserLimit >&2; exit 1")
    adapter = login.adapter()
    (waiting,) = login.roster(adapter, start("7"), start("7")).live
    assert "QOSMaxSubmitJobPerUserLimit" in waiting.note and len(login.calls("sbatch")) == 1
    assert not login.roster(adapter, StopAttempt("7", 1, "cancelled")).live


def test_a_submission_that_timed_out_is_lost_only_after_a_long_search(login):
    login.program("sbatch", "echo Socket timed out on send/recv operation >&2; exit 1")
    adapter = login.adapter()
    assert login.roster(adapter, start("7"), start("7")).live
    os.utime(login.home / "records/7-1/batch", (0, 0))
    assert login.roster(adapter).ended[0].outcome == "lost"
    assert len(login.calls("sbatch")) == 1


@pytest.mark.parametrize(
    ("row", "outcome", "words"),
    [
        ("1|TIMEOUT|15|4|1:00|TimeLimit|x", "failed", "timeout"),
        ("1|OUT_OF_MEMORY|253|4|1:00|OutOfMemory|x", "failed", "out of memory"),
        ("1|NODE_FAIL|0|4|1:00|NodeDown|x", "lost", "node fail"),
        ("1|FAILED|32512|4|1:00|NonZeroExitCode|x", "not_started", "python3"),
        ("1|TIMEOUT|0:15|4|1:00|TimeLimit|x", "failed", "timeout"),
        ("1|FAILED|127:0|4|1:00|NonZeroExitCode|x", "not_started", "python3"),
        ("", "failed", "left no exit status"),
    ],
)
def test_an_end_is_repeated_until_it_is_acknowledged_though_slurm_forgets(
    login, row, outcome, words
):
    login.program("squeue", f"echo '{row}'")
    login.roster(login.adapter(), start("7"))
    login.program("squeue", "true")
    adapter = login.adapter()
    (ended,) = login.roster(adapter).ended
    assert ended.outcome == outcome and words in ended.detail
    assert not login.roster(adapter, ForgetAttempt("7", 1)).ended
    assert sorted(os.listdir(login.home / "records")) == ["allowed", "epoch"]


@pytest.mark.parametrize(
    ("status", "code", "signal"),
    [("0", 0, None), ("0:0", 0, None), ("768", 3, None), ("3:0", 3, None), ("0:9", None, 9)],
)
def test_an_exit_status_is_read_in_the_forms_of_old_and_new_releases(status, code, signal):
    (job,) = Slurm().parse_listing(f"1|FAILED|{status}|4|1:00|None|x")
    assert (job.exit_code, job.signal) == (code, signal)


def test_a_deposed_scheduler_a_namesake_and_a_withdrawn_pool_submit_nothing(login):
    old, new = login.adapter(), login.adapter()
    login.roster(new, start("7"), epoch=2)
    with pytest.raises(Refused, match="newer scheduler"):
        login.roster(old, start("8"))
    with pytest.raises(Refused, match="not meant for ben"):
        login.adapter("ben")
    (login.home / "records/allowed").unlink()
    with pytest.raises(Refused, match="no longer"):
        login.roster(new, start("9"), epoch=2)
    assert len(login.calls("sbatch")) == 1


def test_only_what_the_pool_carries_out_is_taken_from_a_scripts_directives():
    script = (
        b"#!/bin/sh\n\n# note\n#SBATCH -a 1-3 -N 2 --comment='x -a y' --array=1-9%2 -H\n"
        b"#SBATCH -a1,2 --wait --wait-all-nodes=1 --account a\n#SBATCH hetjob\nsrun x\n#SBATCH -N 9"
    )
    assert directives_of(script) == [
        "#SBATCH -N 2 --comment='x -a y'",
        "#SBATCH --wait-all-nodes=1 --account a",
        "#SBATCH hetjob",
    ]


def test_flags_become_options_and_an_overflowing_script_keeps_its_tasks():
    ask = ClusterAsk(gpus=2, features=("a", "b"), account="lab")
    launch = Launch(
        command=("x",), script=b"#!/bin/sh\n#SBATCH -p of-the-pool\n", dialect="slurm", cpus=6,
        variables={"SLURM_NTASKS": "3"}, time_limit_s=61, restart=False, cluster=ask,
    )  # fmt: skip
    submission = Slurm().prepare_submission(launch, HPC)
    assert b"of-the-pool" not in submission.batch
    assert {
        "--ntasks=3", "--cpus-per-task=2", "--time=2", "--gres=gpu:2", "--constraint=a&b",
        "--account=lab", "--no-requeue",
    } <= set(submission.words)  # fmt: skip


@pytest.mark.parametrize(("nodes", "cpus", "unseen"), [("1", "4", "0"), ("3", "4(x2),2", "10")])
def test_the_cpus_of_a_job_on_several_nodes_are_counted(tmp_path, nodes, cpus, unseen):
    (tmp_path / "run.py").write_text("import sys; print(*sys.argv[1:])")
    batch = Slurm().prepare_submission(Launch(command=("x",)), HPC).batch
    variables = {"JOB_ID": "5", "JOB_NUM_NODES": nodes, "JOB_CPUS_PER_NODE": cpus}
    env = {f"SLURM_{key}": value for key, value in variables.items()} | {"PATH": os.defpath}
    said = subprocess.check_output(["bash", "-c", batch, "batch", tmp_path], env=env, text=True)
    assert said.split() == ["5", unseen]


@pytest.mark.parametrize("module", ["on_login", "on_node"])
def test_what_runs_on_the_cluster_has_the_syntax_of_an_old_python_and_needs_no_maxrm(module):
    tree = ast.parse(source_of(module), feature_version=(3, 6))
    names = [a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names]
    names += [n.module for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
    assert set(names) <= sys.stdlib_module_names
