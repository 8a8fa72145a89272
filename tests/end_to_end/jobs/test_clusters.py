"""Jobs on a real Slurm, whose hosts have no maxrm."""

import json

import pytest

from tests.rig import Pool, eventually
from tests.rig.commands import PATH
from tests.rig.slurm import Slurm, why_no_slurm

CLUSTER = '<cluster name="hpc" kind="slurm" login="login" overflow-after="1s" rate="3600"/>'
ENDED = ("completed", "failed", "cancelled")
# It notes each call, and submits the job. With ~/slow the answer is late, and with ~/mute lost.
SBATCH = """#!/bin/sh
echo "$*" >>~/sbatch.calls
if [ -e ~/mute ]; then /usr/bin/sbatch "$@" >/dev/null; echo 'Socket timed out' >&2; exit 1; fi
said=$(/usr/bin/sbatch "$@") || exit
while [ -e ~/slow ]; do touch ~/submitted; sleep 0.1; done
echo "$said"
"""


@pytest.fixture(scope="module")
def pool(make_module_rig, require):
    require(not why_no_slurm(), why_no_slurm())
    rig = make_module_rig("ws1")
    login = rig.add("login", maxrm=False)
    slurm = Slurm(login, rig.add("node", maxrm=False))
    rig.write("bin/sbatch", SBATCH, mode=0o755)
    rig.write(".bash_profile", "echo Welcome; PATH=~/bin:$PATH; export SQUEUE_PARTITION=short\n")
    login.small_disk("/var/tmp/scratch")
    pool = Pool(rig, hosts={"ws1": {"cpus": 1}}, xml=CLUSTER).up()
    pool.slurm, pool.login = slurm, login
    return pool


def send(pool, name, *words, **options):
    return pool.submit("--cluster", "hpc", "--name", name, *words, **options)


def reason_with(pool, job, words, **options):
    eventually(lambda: words in pool.job(job, **options)["reason"], f"{words!r} in its reason")


def test_a_users_own_look_alikes_of_slurms_commands_are_never_called(pool):
    path = {"PATH": f"{pool.maxrm('slurm-commands').stdout.strip()}:{PATH}"}
    id = send(pool, "real", "--shell", "command -v srun; srun hostname", env=path)
    assert pool.job_in(id, *ENDED)["state"] == "completed"
    assert pool.maxrm("logs", id).stdout.split() == ["/usr/bin/srun", "login"]


def test_a_command_gets_its_words_as_text_and_its_status_usage_and_log_come_back(pool):
    odd = ["$(touch x) `y`", "a\nb 'c\" {record} %j", "", "\udcff"]
    source = (
        "import json, os, sys, time\n"
        "room = b'x' * (60 << 20)\n"
        "while time.process_time() < 0.3: pass\n"
        "names = 'ODD', 'INHERITED', 'SLURM_CPUS_PER_TASK', 'SLURM_JOB_NAME'\n"
        "print(json.dumps([sys.argv[1:], *map(os.environ.get, names)])); sys.exit(137)"
    )
    flags = ("--cpus", 2, "--env", f"ODD={odd[1]}", "--chdir", "/var/tmp/scratch")
    variables = {"INHERITED": odd[0], "SLURM_CPUS_PER_TASK": "7"}
    id = send(pool, "words", *flags, "--", "python3", "-c", source, *odd, env=variables)
    killed = send(pool, "killed", "--", "sh", "-c", "kill -SEGV $$")
    job = pool.job_in(id, *ENDED)
    assert (job["state"], job["exit_code"], job.get("signal")) == ("failed", 137, None)
    (attempt,) = job["attempts"]
    assert attempt["host"] == "hpc"
    assert attempt["cpu_s"] >= 0.3 and attempt["peak_memory_mib"] >= 60
    assert json.loads(pool.maxrm("logs", id).stdout) == [odd, odd[1], odd[0], "2", "words"]
    (used,) = pool.json("usage", "--by", "host", "--host", "hpc")["rows"]
    assert used["cost"] >= 0.3
    assert pool.job_in(killed, *ENDED)["signal"] == 11


def test_slurm_reads_a_script_itself_and_flags_override_it(pool):
    script = pool.rig.write(
        "array.sbatch",
        "#!/bin/bash\n#SBATCH --nodes=2 --array 4-5 -p wide --time=20 --hold\n"
        "#SBATCH --mem=100M -o logs/%a.out\n"
        "srun echo $SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_COUNT $1\n",
    )
    id = send(pool, "script", "--memory", "200M", script, "go")
    pool.maxrm("release", id)
    assert pool.job_in(id, *ENDED)["state"] == "completed"
    assert pool.slurm.jobs("script", "%P %l %m %D") == ["wide 20:00 200M 2"] * 2
    assert (pool.rig.home() / "logs/5.out").read_text() == "5 of 2 go\n" * 2
    (attempt,) = pool.job(f"{id}.5")["attempts"]
    assert attempt["cpu_s"] >= 2 * attempt["ran_s"] > 0


def test_what_keeps_a_job_from_starting_is_its_reason(pool):
    script = pool.rig.write("refused.sbatch", "#!/bin/sh\n#SBATCH -p nowhere\ntrue\n")
    jobs = {
        "invalid partition specified: nowhere": send(pool, "refused", script),
        "no folder /nowhere": send(pool, "homeless", "--chdir", "/nowhere", "--", "true"),
        "absent: No such file": send(pool, "absent", "--", "absent"),
    }
    for words, id in jobs.items():
        job = pool.job_in(id, *ENDED)
        assert job["state"] == "failed" and words in job["reason"]


def test_why_gives_slurms_reason_and_cancel_ends_waiting_and_running_jobs(pool):
    script = pool.rig.write("closed.sbatch", "#!/bin/sh\n#SBATCH -p closed\ntrue\n")
    waiting = send(pool, "doomed", script)
    running = send(pool, "doomed", "--", "sleep", "600")
    reason_with(pool, waiting, "pending (PartitionDown)")
    assert "PartitionDown" in pool.maxrm("why", waiting).stdout
    pool.job_in(running, "running")
    pool.maxrm("cancel", waiting, running)
    for id in (waiting, running):
        pool.job_in(id, "cancelled")
    assert pool.slurm.jobs("doomed", "%T") == ["CANCELLED"] * 2


def test_only_jobs_that_allow_it_overflow(pool):
    blocker = pool.submit("--host", "ws1", "--", "sleep", "600")
    pool.job_in(blocker, "running")
    stays, goes = pool.submit("--", "true"), pool.submit("--overflow", "--", "hostname")
    assert pool.job_in(goes, *ENDED)["host"] == "hpc"
    assert pool.maxrm("logs", goes).stdout == "login\n"
    assert pool.job(stays)["state"] == "queued"
    pool.maxrm("cancel", stays, blocker)


@pytest.mark.parametrize("mishap", ["scheduler", "connection", "answer"])
def test_a_job_is_submitted_once_whatever_is_lost_in_mid_submission(pool, mishap):
    home = pool.rig.home()
    (home / "submitted").unlink(missing_ok=True)
    switch = home / ("mute" if mishap == "answer" else "slow")
    switch.touch()
    id = send(pool, mishap, "--", "sh", "-c", f"echo ran >>{mishap}.runs")
    if mishap != "answer":
        eventually((home / "submitted").exists, "sbatch to be under way")
    if mishap == "scheduler":
        pool.rig["ws1"].kill("maxrm.scheduler")
    elif mishap == "connection":
        pool.login.kill(": pool@")
    job = pool.job_in(id, *ENDED)
    switch.unlink()
    assert (job["state"], len(job["attempts"])) == ("completed", 1)
    assert (home / "sbatch.calls").read_text().count(f"--job-name={mishap} ") == 1
    assert (home / f"{mishap}.runs").read_text() == "ran\n"


def test_a_user_lets_the_pool_in_and_locks_it_out_again(pool):
    keys = pool.rig.home("alice") / ".ssh/authorized_keys"
    before = keys.read_text()
    assert "--cluster hpc" in pool.maxrm("join", "ws1", user="alice").stdout
    # A cancelled job writes its status into its record. This one writes there while it exists.
    line = (
        "id -un; trap '' TERM; record=$(echo ~/.local/state/maxrm/clusters/*/[0-9]*); "
        "until [ ! -e $record/../allowed ]; do sleep 0.01; done; "
        "while : >$record/.$((n += 1)); do :; done"
    )
    id = send(pool, "hers", "--", "sh", "-c", line, user="alice")
    reason_with(pool, id, "run 'maxrm join ws1 --cluster hpc'", user="alice")
    pool.maxrm("join", "ws1", "--cluster", "hpc", user="alice")
    pool.job_in(id, "running", user="alice", timeout=150)
    eventually(lambda: pool.maxrm("logs", id, user="alice").stdout == "alice\n", "her log")
    refused = pool.maxrm("leave", "--cluster", "hpc", user="alice", check=False)
    assert "you have jobs on hpc" in refused.stderr
    pool.maxrm("leave", user="alice")
    eventually(lambda: pool.slurm.jobs("hers", "%T") == ["CANCELLED"], "her job to end")
    assert keys.read_text() == before
    assert not list(pool.rig.home("alice").glob(".local/state/maxrm/clusters/*"))


def test_a_pool_of_one_machine_reaches_a_cluster_under_another_name(pool):
    rig, bob = pool.rig, {"user": "bob"}
    key = (rig.home("bob") / ".ssh/id_ed25519.pub").read_text()
    keys = rig.home("owner") / ".ssh/authorized_keys"
    rig.write(".ssh/authorized_keys", key, user="owner", mode=0o600)
    xml = '<pool name="own"><host hostname="localhost"/>{}</pool>'
    cluster = '<cluster name="far" kind="slurm" login="owner@login" partition="short"/>'
    pool.maxrm("up", rig.write("own.xml", xml.format(cluster), **bob), **bob)
    pool.login.run("mkdir", "/var/tmp/far", user="owner")
    words = ("--chdir", "/var/tmp/far", "--", "sh", "-c", "echo $USER $SLURM_JOB_PARTITION")
    id = pool.submit("--cluster", "far", *words, **bob)
    job = pool.job_in(id, *ENDED, **bob)
    assert job["state"] == "completed", job["reason"]
    assert pool.maxrm("logs", id, **bob).stdout == "owner short\n"
    pool.maxrm("up", rig.write("own.xml", xml.format(""), **bob), **bob)
    assert keys.read_text() == key
    pool.maxrm("down", **bob)


def test_a_job_that_ends_while_the_pool_is_down_is_recorded_though_slurm_forgot_it(pool):
    id = send(pool, "late", "--", "sh", "-c", "until [ -e go ]; do sleep 0.1; done; exit 3")
    pool.job_in(id, "running")
    pool.maxrm("down", "--yes")
    assert "cluster" not in (pool.rig.home() / ".ssh/authorized_keys").read_text()
    (pool.rig.home() / "go").touch()
    eventually(lambda: pool.slurm.jobs("late", "%T") == ["FAILED"], "the job to end")
    pool.slurm.forget_everything()
    job = pool.up().job_in(id, *ENDED)
    assert (job["exit_code"], len(job["attempts"])) == (3, 1)
    assert pool.slurm.jobs("late") == []
