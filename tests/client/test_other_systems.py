"""Using a real pool from a laptop that has no /proc, with a Python that lacks Unix's parts."""

import json
import sys
from pathlib import Path

import pytest

from tests.client import other_systems
from tests.rig import Pool

# The users of the hosts may not be able to read the checkout, so this travels as text.
PRELUDE = Path(other_systems.__file__).read_text()
MAIN = "from maxrm.cli.main import main; main()"
HOME = "/home/alice"

IMPORT_EVERYTHING = """
import importlib, pkgutil
for name in ("maxrm.client", "maxrm.cli", "maxrm.gui"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        try:
            importlib.import_module(module.name)
        except (ImportError, AttributeError):
            print(module.name)
"""
USE_THE_CLIENT = f"""
from maxrm.client import Client, JobSpec
with Client() as client:
    id = client.submit(JobSpec(command=("pwd",), folder="{HOME}")).id
    (job,) = client.wait(id)
    print(job.state, [host.name for host in client.hosts()], b"".join(client.logs(id)))
"""
USE_THE_WINDOW = f"""
import time
from maxrm.gui.kit.settings import Settings
from maxrm.gui.kit.theme import Theme
from maxrm.gui.start import application
from maxrm.gui.window import MainWindow

def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, views.submit.notice.text()
        app.processEvents()
        time.sleep(0.02)

app = application("pyqtgraph")
window = MainWindow(Theme(app), Settings())
window.show()
views = window.space
views.submit.fill({{"command": "uname -s", "chdir": "{HOME}", "name": "from-the-window"}})
views.submit.submit()
listed = views.jobs.table.rows.items
until(lambda: any(job.name == "from-the-window" and job.ended for job in listed.values()))
(state,) = [job.state for job in listed.values() if job.name == "from-the-window"]
print(*views.hosts.table.rows.items, state)
sys.stdout.flush()
os._exit(0)
"""


class Laptop:
    def __init__(self, pool, system):
        self.pool, self.prelude = pool, f"{PRELUDE}\nbecome_{system}()\n"

    def python(self, source, *args, **options):
        command = (sys.executable, "-c", self.prelude + source, *args)
        return self.pool.run(*command, on="laptop", user="alice", **options)

    def maxrm(self, *args, **options):
        return self.python(MAIN, *args, **options)

    def output_of(self, *submit_args):
        job = self.maxrm("submit", *submit_args).stdout.strip()
        self.maxrm("wait", job)
        return self.maxrm("logs", job).stdout

    def refusal(self, *args, **options):
        done = self.maxrm(*args, check=False, **options)
        assert done.returncode in (1, 125) and len(done.stderr.splitlines()) == 1, done.stderr
        return done.stderr


@pytest.fixture(scope="module")
def pool(make_module_rig):
    rig = make_module_rig("ws1", "laptop")
    pool = Pool(rig, hosts={"ws1": {"dedicated": "true"}}).up()
    pool.run("mount", "-t", "tmpfs", "none", "/proc", on="laptop", user="root", cwd="/")
    assert pool.sh("ls /proc", on="laptop") == ""
    Laptop(pool, "windows").maxrm("join", "ws1", "--accept-host-keys")
    return pool


@pytest.fixture
def windows(pool):
    return Laptop(pool, "windows")


@pytest.fixture
def macos(pool):
    return Laptop(pool, "macos")


def test_every_module_loads_but_those_of_interactive_jobs(windows):
    assert windows.python(IMPORT_EVERYTHING).stdout.split() == [
        *(f"maxrm.client.interactive.{name}" for name in ("console", "session", "streams")),
        "maxrm.client.sessions.attaching",
        *(f"maxrm.client.steps.{name}" for name in ("allocation", "ranks")),
        *(f"maxrm.cli.{name}" for name in ("remote_shell", "slurm.salloc", "slurm.srun")),
    ]
    assert "submit" in windows.maxrm("--help").stdout


def test_the_command_line_lists_and_submits(windows):
    assert "ws1" in windows.maxrm("hosts").stdout
    assert "alice" in windows.maxrm("status").stdout
    line = 'echo "$(pwd) $(umask) $PATH $GIVEN [$LOGNAME]"'
    said = windows.output_of("--chdir", HOME, "--env", "GIVEN=1", "--name", "a", "--shell", line)
    assert said == f"{HOME} 0022 /usr/local/bin:/usr/bin:/bin 1 []\n"
    listed = json.loads(windows.maxrm("jobs", "--all", "--json").stdout)
    assert ("a", "alice", "completed") in [(j["name"], j["user"], j["state"]) for j in listed]


@pytest.mark.parametrize("directive", ["#SBATCH --propagate", "#PBS -N a", "#MAXRM --cpus 1"])
def test_a_job_script_can_be_submitted(windows, pool, directive):
    script = pool.rig.write("job.sh", f"#!/bin/sh\n{directive}\necho $1\n", user="alice")
    flags = ("--chdir", HOME, "--checkpoint-signal", "USR1")
    assert windows.output_of(*flags, script, "hello") == "hello\n"


def test_the_python_api_lists_and_submits(windows):
    assert windows.python(USE_THE_CLIENT).stdout == f"completed ['ws1'] b'{HOME}\\n'\n"


def test_the_window_lists_and_submits(windows):
    done = windows.python(USE_THE_WINDOW, env={"QT_QPA_PLATFORM": "offscreen"})
    assert done.stdout == "ws1 completed\n"


def test_a_job_from_windows_must_name_its_folder(windows):
    assert "--chdir /home/you/project" in windows.refusal("submit", "--", "true")


@pytest.mark.parametrize(
    "command",
    [
        "run -- true",
        f"submit --chdir {HOME} --stage-in data -- true",
        "fetch last",
        "cron import crontab",
        "up",
        "down",
        "doctor",
        "admin ps ws1",
    ],
)
def test_windows_is_told_what_needs_unix(windows, command):
    assert "needs Linux or another Unix; " in windows.refusal(*command.split())


@pytest.mark.parametrize("system", ["windows", "macos"])
@pytest.mark.parametrize(
    "command", ["status --pool local", "owner status", "tray", "gui --install"]
)
def test_other_systems_are_told_what_needs_linux(pool, system, command):
    assert "needs Linux; " in Laptop(pool, system).refusal(*command.split())


def test_a_job_from_macos_runs_on_linux_with_the_submitters_folder_and_variables(macos):
    assert macos.output_of("--shell", "echo $PWD $LOGNAME") == f"{HOME} alice\n"
    assert macos.maxrm("run", "--", "uname", "-s").stdout == "Linux\n"
