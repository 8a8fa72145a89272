"""What a batch job gets and how it ends, through the real command on a pool of this machine."""

import os
import sys
from datetime import datetime

import pytest

from maxrm.client import Client, JobSpec


@pytest.fixture(scope="module")
def pool(module_embedded):
    return module_embedded


def ended(pool, *words, **options):
    """Submit, wait, and return the job or its tasks."""
    return pool.json("wait", pool.submit(*words, **options), check=False)


def output(job, stream="output"):
    with open(job[stream], "rb") as file:
        return file.read()


def test_submit_prints_only_an_id_and_output_goes_beside_the_submitter(pool):
    done = pool.maxrm("submit", "--", "sh", "-c", "echo $MAXRM_JOB_ID; echo oops >&2")
    id = done.stdout.removesuffix("\n")
    assert (id.isdecimal(), done.stderr) == (True, "")
    assert pool.maxrm("wait", "last").stdout == ""
    assert (pool.folder / f"maxrm-{id}.out").read_text() == f"{id}\n"
    assert (pool.folder / f"maxrm-{id}.err").read_text() == "oops\n"
    job = pool.job(id)
    assert (job["state"], job["exit_code"], job["signal"]) == ("completed", 0, None)
    assert [(a["host"], a["outcome"]) for a in job["attempts"]] == [(job["host"], "completed")]
    times = [datetime.fromisoformat(job[f"{key}_at"]) for key in ("submitted", "started", "ended")]
    assert times == sorted(times)
    assert times[0].utcoffset() is not None
    assert id not in [job["id"] for job in pool.json("jobs")]
    assert id in [job["id"] for job in pool.json("jobs", "--all")]
    assert f"maxrm-{id}.out" in pool.maxrm("show", id).stdout


def test_odd_arguments_arrive_unchanged(pool):
    words = [b"a b", b"it's", b'"', b"$HOME", b"*", b"", b"x\ny", b"\xff\xfe", b"--", b"{task}"]
    (job,) = ended(
        pool, "--env", b"ODD=\xe9=", "--", "sh", "-c", r'printf "%s\0" "$ODD" "$@"', "-", *words
    )
    assert output(job).split(b"\0") == [b"\xe9=", *words, b""]
    assert [os.fsencode(word) for word in job["command"][4:]] == words
    assert r"\xff\xfe" in pool.maxrm("show", job["id"]).stdout


def test_the_virtualenv_folder_and_umask_are_the_submitters(pool):
    folder = pool.folder / "a folder"
    pool.run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    code = (
        "import os, sys; print(sys.prefix, os.getcwd(), os.umask(0), os.getenv('DISPLAY'), sep='|')"
    )
    line = 'umask 027; . venv/bin/activate; maxrm submit -- python -c "$0"'
    id = pool.run("sh", "-c", line, code, cwd=folder, env={"DISPLAY": ":7"}).stdout.strip()
    (job,) = pool.json("wait", id)
    assert output(job).decode() == f"{folder}/venv|{folder}|{0o027}|None\n"
    assert os.stat(job["output"]).st_mode & 0o777 == 0o600


def test_thread_counts_default_to_the_jobs_cpus(pool):
    line = "echo $MAXRM_CPUS $OMP_NUM_THREADS $MKL_NUM_THREADS"
    (job,) = ended(pool, "--shell", line, env={"MKL_NUM_THREADS": "7"})
    assert output(job) == b"1 1 7\n"


def test_much_binary_output_on_both_streams_is_exact(pool):
    data = os.urandom(1 << 20) * 50
    (pool.folder / "data").write_bytes(data)
    (job,) = ended(pool, "--input", "data", "--shell", "cat data >&2 & cat; wait")
    assert (output(job) == data, output(job, "error") == data) == (True, True)
    assert job["attempts"][0]["peak_memory_mib"] < 50


def test_exit_137_a_kill_and_exit_255_are_three_outcomes(pool):
    lines = "exit 137\nkill -9 $$\nexit 255\n"
    id = pool.submit("--each-line", "-", "--shell", "{line}", input=lines)
    assert pool.maxrm("wait", id, check=False).returncode == 1
    assert f"Failed task {id}.2 (kill -9 $$): killed by signal 9" in pool.maxrm("show", id).stdout
    assert [
        (job["state"], job["exit_code"], job["signal"], len(job["attempts"]))
        for job in pool.json("jobs", id)
    ] == [("failed", 137, None, 1), ("failed", None, 9, 1), ("failed", 255, None, 1)]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--cpus", "9999"], f"{os.cpu_count()}"),
        (["--memory", "999T"], "memory"),
        (["--gpus", "99"], "GPU"),
        (["--tag", "matlab"], "matlab"),
        (["--os", "Plan9"], "Linux"),
        (["--host", "nowhere"], "nowhere"),
        (["--after", "99999"], "99999"),
    ],
)
def test_a_job_that_could_never_run_is_refused_with_the_cause(pool, flags, cause):
    done = pool.maxrm("submit", "--name", "never", *flags, "--", "true", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause.lower() in done.stderr.lower()
    with Client() as client:
        assert "never" not in [job.name for job in client.jobs(ended=True, fold=True)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "pyhton"], "pyhton"),
        (["--array", "1-3", "--", "pyhton"], "pyhton"),
        (["--output", "/proc/none/out", "--", "true"], "/proc/none/out"),
        (["--input", "absent", "--", "true"], "absent"),
        (["--chdir", "/no/folder", "--", "true"], "/no/folder"),
    ],
)
def test_a_mistyped_command_or_path_is_named(pool, words, cause):
    done = pool.maxrm("wait", pool.submit(*words), check=False)
    assert done.returncode == 1
    assert cause in done.stderr


def test_an_array_is_task_by_task_in_json_and_one_line_for_people(pool):
    flags = ["--array", "1-5:2%1", "--output", "t{task}", "--name", "frames"]
    line = "mkdir busy && echo {task} $MAXRM_TASK_ID $MAXRM_JOB_ID && sleep 0.1 && rmdir busy"
    id = pool.submit(*flags, "--shell", line)
    assert [job["id"] for job in pool.json("wait", id)] == [f"{id}.1", f"{id}.3", f"{id}.5"]
    assert (pool.folder / "t3").read_text() == f"3 3 {id}.3\n"
    (row,) = [row for row in pool.maxrm("jobs", "--all").stdout.splitlines() if "frames" in row]
    assert "3 completed" in row


def test_each_line_reaches_its_task_as_one_word(pool):
    (pool.folder / "lines").write_bytes(b"a b\r\n\r\n$(id) {task}\r\n\xff\r\n")
    expected = [b"<a b>", b"<$(id) {task}>", b"<\xff>"]
    for command in (["--", "printf", "<%s>", "{line}"], ["--shell", "printf '<%s>' {line}"]):
        assert list(map(output, ended(pool, "--each-line", "lines", *command))) == expected


def test_a_job_over_its_time_or_memory_is_ended_and_says_so(pool):
    hog = "import time; x = b'x' * (300 << 20); time.sleep(100)"
    slow = pool.submit("--time", "1s", "--", "sleep", "100")
    big = pool.submit("--memory", "50M", "--", sys.executable, "-c", hog)
    for job, limit in zip(
        pool.json("wait", slow, big, check=False), ("time", "memory"), strict=True
    ):
        assert (job["state"], job["attempts"][-1]["outcome"]) == ("failed", f"{limit}_limit")
        assert limit in job["reason"]


def test_a_failed_job_is_retried_as_often_as_asked(pool):
    line = "echo >> tries{task}; test $(wc -l < tries{task}) -ge {task}"
    tasks = ended(pool, "--retries", "1", "--array", "1-3", "--shell", line)
    assert [(job["state"], len(job["attempts"])) for job in tasks] == [
        ("completed", 1),
        ("completed", 2),
        ("failed", 2),
    ]


def test_a_full_disk_at_the_output_holds_an_array_until_it_is_released(pool):
    (pool.folder / "full").symlink_to("/dev/full")
    id = pool.submit("--array", "1-20%1", "--append", "--output", "full", "--", "echo", "{task}")
    assert "No space" in pool.job_in(id, "held")["reason"]
    (pool.folder / "full").unlink()
    pool.maxrm("release", id)
    pool.maxrm("wait", id)
    assert sorted(map(int, (pool.folder / "full").read_text().split())) == list(range(1, 21))


def test_the_python_api_submits_and_waits(pool):
    with Client() as client:
        id = client.submit(JobSpec(command=("sh", "-c", "exit $N"), env={"N": "3"})).id
        (job,) = client.wait(id, timeout_s=60)
    assert (job.state, job.exit_code, job.folder) == ("failed", 3, str(pool.folder))
