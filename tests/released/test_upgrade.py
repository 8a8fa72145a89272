"""A pool that an earlier release built is upgraded in place, while it has work of every kind.

The pool's account has maxrm installed on ws1, which runs the scheduler. ws2 has only the copy that
`up --install` makes. Alice has joined, and keeps using her own installation of the old release.
The tests share one pool, and the last ones disturb it most.
"""

import subprocess
from dataclasses import dataclass

import pytest

from tests.migrate.scenarios import await_free, guests_lifted
from tests.released.install import RELEASES, installed, upgrade
from tests.rig import Pool, eventually

pytestmark = pytest.mark.timeout(600)

# Prints 0, 1, 2... until the file NAME.stop exists. A restart would print 0 again.
COUNTER = (
    "echo started >>$0.starts; n=0; until [ -e $0.stop ]; do echo $((n += 1)); sleep 0.1; done"
)
# The call is pickled by the old release, and unpickled by the new one.
EXECUTOR = """
import maxrm
from maxrm.client import Client, JobSpec

def call(spec, kind):
    import maxrm
    return maxrm.__version__, spec.name, kind.__name__

with maxrm.Executor(host="ws1", hold=True) as executor:
    future = executor.submit(call, JobSpec(command=("true",), name="pickled"), Client)
    print(future.job_id, flush=True)
    print(*future.result())
"""


class Counter:
    """A running job whose output shows whether it ever lost or repeated any work."""

    def __init__(self, pool, name, *flags, user="pool"):
        self.pool, self.name, self.user, self.home = pool, name, user, pool.rig.home(user)
        command = ("bash", "-c", COUNTER, name)
        self.id = pool.submit(*flags, "--output", f"{name}.out", "--", *command, user=user)
        self.goes_on()

    def numbers(self):
        output = self.home / f"{self.name}.out"
        return [int(word) for word in output.read_text().split()] if output.exists() else []

    def goes_on(self):
        seen = len(self.numbers())
        eventually(lambda: len(self.numbers()) > seen + 1, f"{self.name} to go on counting")

    def finish(self):
        """Returns the job's attempts, once it has completed."""
        (self.home / f"{self.name}.stop").touch()
        job = self.pool.job_in(self.id, "completed", "failed", user=self.user)
        assert job["state"] == "completed", job
        assert (self.home / f"{self.name}.starts").read_text() == "started\n"
        assert self.numbers() == list(range(1, len(self.numbers()) + 1))
        return job["attempts"]


class MixedPool(Pool):
    """Runs Alice's commands with the old release, and all others with `program`."""

    old_program = None

    def maxrm(self, *args, **options):
        program = self.old_program if options.get("user") == "alice" else self.program
        return self.run(program, *args, **options)


@dataclass
class Upgraded:
    pool: MixedPool
    version: str
    files_before: dict
    ended_job: str
    running: Counter
    movable: Counter
    saved: Counter
    executor: subprocess.Popen
    call_job: str


def account_files(pool):
    """What the pool has added to the accounts, outside its own folders."""
    files = {
        user: (pool.rig.home(user) / ".ssh/authorized_keys").read_text()
        for user in ("pool", "alice")
    }
    return files | {"crontab": pool.sh("crontab -l")}


@pytest.fixture(scope="module", params=RELEASES)
def upgraded(request, make_module_rig):
    with installed(request.param) as pools_bin, installed(request.param) as alices_bin:
        rig = make_module_rig("ws1", cron=True)
        rig.add("ws2", maxrm=False, sshd=rig["ws1"].sshd)
        hosts = {name: {"cpus": 8, "tags": name} for name in rig.hosts}
        pool = MixedPool(rig, hosts=hosts, program=pools_bin / "maxrm")
        pool.old_program = alices_bin / "maxrm"
        with guests_lifted(rig):
            yield build_and_upgrade(pool, pools_bin)
        rig.close()


def build_and_upgrade(pool, pools_bin):
    """On the way, it checks that today's Executor works with the pool as it was."""
    pool.up("--install").join("alice")
    await_free(pool, "ws1", "ws2")
    assert pool.python("import maxrm; print(maxrm.Executor().submit(abs, -7).result())") == "7"
    ended_job = pool.submit("--", "true", user="alice")
    pool.job_in(ended_job, "completed")
    cron = ("cron", "add", "*/5 * * * * *", "--name", "tick", "--tz", "UTC")
    pool.maxrm(*cron, "--host", "ws2", "--not-movable", "--", "true", user="alice")

    # The claim sends this job to the queue with its image, as no other host suits it.
    saved = Counter(pool, "saved", "--tag", "ws1")
    pool.maxrm("owner", "claim", user="root")
    eventually(lambda: pool.job(saved.id)["attempts"][0]["outcome"] == "checkpointed")
    pool.maxrm("admin", "drain", "ws1")
    movable = Counter(pool, "movable")
    pool.maxrm("checkpoint", movable.id)
    pool.maxrm("owner", "release", user="root")
    running = Counter(pool, "running", "--host", "ws2", "--not-movable", user="alice")

    executor = pool.spawn(pools_bin / "python", "-c", EXECUTOR, stdout=subprocess.PIPE, text=True)
    call_job = executor.stdout.readline().strip()
    files_before = account_files(pool)

    version = upgrade(pools_bin)
    pool.up("--install")
    assert (pool.host_states()["ws1"], pool.job(saved.id)["state"]) == ("drained", "queued")
    pool.maxrm("admin", "resume", "ws1")
    return Upgraded(
        pool, version, files_before, ended_job, running, movable, saved, executor, call_job
    )


def test_every_host_and_the_scheduler_run_the_new_version(upgraded):
    pool, version = upgraded.pool, upgraded.version
    eventually(lambda: [host["version"] for host in pool.json("hosts")] == [version] * 2)
    assert pool.json("status")["version"] == version


def test_the_keys_and_the_boot_entry_are_as_the_release_wrote_them(upgraded):
    assert account_files(upgraded.pool) == upgraded.files_before


def test_a_job_that_was_only_an_image_goes_on_from_it(upgraded):
    upgraded.saved.goes_on()
    assert upgraded.saved.finish()[-1]["restored"]


def test_a_queued_executor_call_returns_to_the_program_that_made_it(upgraded):
    upgraded.pool.maxrm("release", upgraded.call_job)
    printed, _ = upgraded.executor.communicate(timeout=90)
    assert printed == f"{upgraded.version} pickled Client\n"


def test_a_job_that_the_release_started_can_be_saved_and_moved(upgraded):
    pool, job = upgraded.pool, upgraded.movable
    job.goes_on()
    pool.maxrm("checkpoint", job.id)
    pool.maxrm("migrate", job.id, "--to", "ws1")
    job.goes_on()
    assert [attempt["host"] for attempt in job.finish()] == ["ws2", "ws1"]


def test_the_old_client_lists_what_happened_before_the_upgrade(upgraded):
    alice = {"user": "alice"}
    assert upgraded.pool.job(upgraded.ended_job, **alice)["state"] == "completed"
    assert upgraded.running.id in [job["id"] for job in upgraded.pool.json("jobs", **alice)]
    for verb in ("hosts", "status", "usage"):
        assert upgraded.pool.json(verb, **alice)


@pytest.mark.parametrize("kind", ["interactive", "staged", "movable"])
def test_the_old_client_starts_jobs_beside_one_that_still_runs(upgraded, kind):
    """Alice's runner on ws2 dates from before the upgrade, and has had no job of these kinds."""
    pool, alice = upgraded.pool, {"user": "alice"}
    pool.rig.write("input.txt", "hello\n", **alice)
    command = ("--host", "ws2", "--", "cat", "input.txt")
    if kind == "interactive":
        assert pool.maxrm("run", *command, **alice).stdout == "hello\n"
        return
    flags = ("--stage-in", "input.txt", "--not-movable") if kind == "staged" else ("--movable",)
    job = pool.job_in(pool.submit(*flags, *command, **alice), "completed", "failed", "held")
    assert [attempt["outcome"] for attempt in job["attempts"]] == ["completed"], job
    assert pool.maxrm("logs", job["id"], **alice).stdout == "hello\n"


def test_the_cron_entry_goes_on_making_jobs(upgraded):
    def completed_runs():
        (entry,) = upgraded.pool.json("cron", "list", "tick", user="alice")
        return sum(run["outcome"] == "completed" for run in entry["runs"])

    before = completed_runs()
    eventually(lambda: completed_runs() > before, "a run of the cron entry")


def test_a_running_job_is_never_interrupted(upgraded):
    upgraded.running.goes_on()
    assert len(upgraded.running.finish()) == 1


def test_no_service_has_crashed(upgraded):
    logs = (log for host in upgraded.pool.rig for log in host.path("/var/tmp").rglob("*.log"))
    texts = {log: log.read_text(errors="replace") for log in logs}
    assert texts
    assert {log: text for log, text in texts.items() if "Traceback" in text} == {}


def test_the_pool_comes_back_after_a_power_cut_of_all_hosts(upgraded):
    pool = upgraded.pool
    for host in pool.rig:
        host.reboot()
    job = eventually(lambda: pool.submit("--host", "ws2", "--", "true", user="alice"))
    pool.job_in(job, "completed", timeout=120)
