"""Jobs leave a desktop when its owner types, and go on at another as if nothing had happened."""

import os
import select
import sys

import pytest

from tests.migrate.scenarios import (
    Counter,
    await_free,
    claimed,
    guests_lifted,
    images,
    no_images_left,
    owner_typing,
    start_desktop,
)
from tests.rig import Pool, eventually

DESK = ("--tag", "desk")

# Each job works in four stages. A stage ends once $GATES/N exists; until then the Python jobs do
# its work over and over, so that a move has something to spoil.
NUMPY = """
import hashlib, os, time, numpy
from concurrent.futures import ThreadPoolExecutor
def work(seed):
    matrix = numpy.random.default_rng(seed).random((200, 200))
    return hashlib.sha256(numpy.linalg.matrix_power(matrix / 100, 9).tobytes()).hexdigest()
with ThreadPoolExecutor(3) as threads:
    for stage in range(4):
        first = list(threads.map(work, range(stage, stage + 6)))
        while not os.path.exists(f"{os.environ['GATES']}/{stage}"):
            assert list(threads.map(work, range(stage, stage + 6))) == first
            time.sleep(0.05)
        print(first, flush=True)
"""
LOOP = """
import os, random, time, zlib
data = bytearray(random.Random(1).randbytes(1_000_003)) * 200
for stage in range(4):
    for at in range(stage, len(data), 4096):
        data[at] = (at * 31 + stage) % 251
    first = sum(data[stage::4096])
    while not os.path.exists(f"{os.environ['GATES']}/{stage}"):
        assert sum(data[stage::4096]) == first
        time.sleep(0.01)
    print(stage, first, flush=True)
print(zlib.crc32(data))
exit(3)
"""
STAGES = "for n in 0 1 2 3; do {}; until [ -e $GATES/$n ]; do sleep 0.05; done; done"
WORK = {
    "xz": STAGES.format("seq $n 3 300000") + " | xz -1 -T2 --block-size=200KiB",
    "numpy": f"OMP_NUM_THREADS=2 OPENBLAS_NUM_THREADS=2 exec {sys.executable} numpy_job.py",
    "pipeline": STAGES.format("seq $n 7 200000")
    + " | awk '{print s += $1}' | sort -S 256K | cksum",
    "loop": f"exec {sys.executable} loop_job.py",
}


@pytest.fixture(scope="module")
def lab(make_module_rig):
    rig = make_module_rig("ws1", "ws2", "ws3")
    desk = {"tags": "desk", "cpus": 8}
    for name in ("ws2", "ws3"):
        start_desktop(rig[name])
    hosts = {"ws1": {"tags": "server"}, "ws2": desk, "ws3": desk}
    return Pool(rig, hosts=hosts, owner={"idle": "2s", "grace": "1s"}).up()


@pytest.fixture
def plain_pool(lab):
    await_free(lab, "ws2", "ws3")
    yield lab
    if left := [job["id"] for job in lab.json("jobs")]:
        lab.maxrm("cancel", *left)
    no_images_left(lab.rig)


@pytest.fixture
def pool(plain_pool):
    with guests_lifted(plain_pool.rig):
        yield plain_pool


def other_desk(host):
    return host.rig["ws3" if host.name == "ws2" else "ws2"]


def all_run_on(pool, host):
    def there():
        jobs = pool.json("jobs")
        assert [(job["state"], job["host"]) for job in jobs] == [("running", host.name)] * 4, jobs
        return True

    eventually(there, f"all jobs to run on {host.name}", timeout=120)


@pytest.mark.timeout(600)
def test_real_programs_flee_their_owners_three_times_and_give_the_same_bytes(pool):
    rig, home = pool.rig, pool.rig.home()
    rig.write("numpy_job.py", NUMPY)
    rig.write("loop_job.py", LOOP)
    (home / "gates").mkdir()
    options = {"env": {"GATES": "gates"}}
    host, ids = rig["ws2"], {}
    with owner_typing(rig["ws3"]):
        eventually(lambda: pool.host_states()["ws3"] == "owner")
        for name, line in WORK.items():
            line = f"echo {name} >>starts; {line}"
            ids[name] = pool.submit(*DESK, "--", "bash", "-c", line, **options)
        all_run_on(pool, host)
    for stage in range(3):
        await_free(pool, other_desk(host).name)
        with owner_typing(host):
            (home / f"gates/{stage}").touch()
            host = other_desk(host)
            all_run_on(pool, host)
    (home / "gates/3").touch()

    for name, line in WORK.items():
        calm = pool.run("bash", "-c", line, check=False, text=False, **options)
        job = pool.job_in(ids[name], "completed", "failed", timeout=200)
        assert calm.stdout and calm.returncode == (3 if name == "loop" else 0)
        assert job["exit_code"] == calm.returncode
        assert (home / f"maxrm-{ids[name]}.out").read_bytes() == calm.stdout
        stays = [(attempt["host"], attempt["restored"]) for attempt in job["attempts"]]
        assert stays == [("ws2", False), ("ws3", True), ("ws2", True), ("ws3", True)]
    assert sorted((home / "starts").read_text().split()) == sorted(WORK)


def test_a_python_prompt_follows_its_user_with_its_variables(pool):
    terminal, end = os.openpty()
    command = ["maxrm", "run", "--movable", *DESK, "--", sys.executable, "-q"]
    client = pool.spawn(*command, stdin=end, stdout=end, stderr=end, env={"TERM": "dumb"})
    os.close(end)
    screen = bytearray()

    def expect(text):
        def shown():
            if select.select([terminal], [], [], 0.1)[0]:
                screen.extend(os.read(terminal, 65536))
            assert text in screen.decode(), screen
            return True

        eventually(shown, repr(text), interval=0)

    expect(">>> ")
    os.write(terminal, b"import socket, time; x = 6 * 7; print('set', x)\n")
    expect("set 42")
    first = pool.rig[pool.job_in("last", "running")["host"]]
    second = other_desk(first).name
    with owner_typing(first):
        expect(f"moved to {second}")
    os.write(terminal, b"print(x + 1, 'on', socket.gethostname()); time.sleep(600)\n")
    expect(f"43 on {second}")
    os.write(terminal, b"\x03")
    expect("KeyboardInterrupt")
    os.write(terminal, b"exit(x)\n")
    assert client.wait(60) == 42
    os.close(terminal)


def test_input_that_a_job_has_not_read_yet_moves_with_it(pool):
    line = "echo ready; until [ -e read-now ]; do sleep 0.05; done; cksum"
    text = "".join(f"{number}\n" for number in range(9000))
    pipes = {"stdin": -1, "stdout": -1, "text": True}
    client = pool.spawn("maxrm", "run", "--movable", *DESK, "--", "sh", "-c", line, **pipes)
    client.stdin.write(text)
    client.stdin.flush()
    assert client.stdout.readline() == "ready\n"
    pool.job_in("last", "running")
    pool.maxrm("migrate", "last")
    (pool.rig.home() / "read-now").touch()
    output = client.communicate("more\n", 60)[0]
    assert output.strip() == pool.sh("cksum", input=text + "more\n")


def test_checkpoint_and_migrate_by_hand_return_when_done(pool):
    job = Counter(pool, *DESK)
    first = job.host
    second = other_desk(first)
    assert pool.maxrm("checkpoint", job.id).stdout == f"job {job.id} is checkpointed\n"
    assert images(first) and job.info["checkpoint_at"]
    job.goes_on()
    assert pool.maxrm("migrate", job.id).stdout == f"job {job.id} is now on {second.name}\n"
    assert pool.json("migrate", job.id, "--to", first.name)["host"] == first.name
    for host, cause in ((first.name, "already"), ("ws1", "tag"), ("ws9", "ws9")):
        refused = pool.maxrm("migrate", job.id, "--to", host, check=False)
        assert refused.returncode == 1 and cause in refused.stderr
    outcomes = [attempt["outcome"] for attempt in job.finish()["attempts"]]
    assert outcomes == ["migrated", "migrated", "completed"]
    assert pool.maxrm("checkpoint", job.id, check=False).returncode == 1


def test_a_moved_guest_is_as_humble_as_it_was(plain_pool):
    pool = plain_pool
    job = Counter(pool, *DESK)

    def standing():
        (process,) = job.host.processes(f"{job.name}.py")
        with open(f"/proc/{process.pid}/autogroup") as autogroup:
            nice = autogroup.read().split()[-1]
        with open(f"/proc/{process.pid}/oom_score_adj") as score:
            oom = score.read().strip()
        return os.sched_getscheduler(process.pid), process.ionice().ioclass, nice, oom

    humble = (os.SCHED_IDLE, 3, "19", "1000")
    eventually(lambda: standing() == humble, "idle priority")
    pool.maxrm("migrate", job.id)
    eventually(lambda: standing() == humble, "idle priority after the move")


def test_a_job_that_cannot_be_saved_says_so_early_and_is_unharmed_by_a_try(pool):
    step = "ctypes.CDLL(None).prctl(4, not os.path.exists(name + '.hide'), 0, 0, 0)"
    job, reason = Counter(pool, *DESK, setup="import ctypes", step=step), "forbids reading"
    eventually(lambda: job.info["can_move"] is True, "the job to be found movable")
    (job.home / f"{job.name}.hide").touch()
    eventually(lambda: job.info["can_move"] is False, "the job to be found unmovable")
    assert reason in job.info["cannot_move_because"][0]
    assert reason in pool.maxrm("jobs").stdout
    refused = pool.maxrm("migrate", job.id, check=False)
    assert refused.returncode == 1 and reason in refused.stderr
    assert reason in pool.maxrm("show", job.id).stdout
    job.goes_on()
    assert len(job.finish()["attempts"]) == 1


def test_a_multiprocessing_job_moves_with_no_grant_from_an_admin(pool):
    setup = "import multiprocessing; workers = multiprocessing.get_context('fork').Pool(2)"
    job = Counter(pool, *DESK, setup=setup, step="assert workers.map(abs, [-1, -2]) == [1, 2]")
    for _ in range(2):
        pool.maxrm("migrate", job.id)
        job.goes_on()
    assert len(job.finish()["attempts"]) == 3


def test_a_job_that_holds_a_lock_moves_with_it(pool):
    job = Counter(pool, *DESK, setup="import fcntl; f = open('lock', 'w'); fcntl.lockf(f, 2)")
    first = job.host
    with owner_typing(first):
        job.runs_elsewhere_than(first)
    job.goes_on()
    with open(pool.rig.home() / "lock", "w") as file, pytest.raises(BlockingIOError):
        os.lockf(file.fileno(), os.F_TLOCK, 0)
    job.finish()


def test_with_no_host_free_a_job_waits_with_two_copies_of_its_image(pool):
    job = Counter(pool, *DESK)
    first = job.host
    with claimed(other_desk(first)), claimed(first):
        pool.job_in(job.id, "queued")
        assert not first.processes(job.name)
        eventually(lambda: sum(bool(images(host)) for host in pool.rig) == 2, "a second copy")
    pool.job_in(job.id, "running")
    job.goes_on()
    assert job.finish()["attempts"][-1]["restored"]


def test_a_program_that_saves_its_own_state_is_signalled_and_started_again(pool):
    script = """
        n=$(cat saved 2>/dev/null || echo 0); echo from $n
        trap 'echo $((n + 1)) >saved; exit 85' USR1
        [ $n = 0 ] && : >trapped && while :; do sleep 0.05; done; exit 0
    """
    job = pool.submit(*DESK, "--checkpoint-signal", "USR1", "--", "sh", "-c", script)
    eventually((pool.rig.home() / "trapped").exists)
    first = pool.rig[pool.job_in(job, "running")["host"]]
    with owner_typing(first):
        attempts = pool.job_in(job, "completed")["attempts"]
    assert [(attempt["host"], attempt["outcome"]) for attempt in attempts] == [
        (first.name, "checkpointed"),
        (other_desk(first).name, "completed"),
    ]
    assert (pool.rig.home() / f"maxrm-{job}.out").read_text() == "from 0\nfrom 1\n"
