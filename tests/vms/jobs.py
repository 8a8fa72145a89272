"""Jobs for the tests. Each prints "ready", and most then wait for `Lab.let_go`."""

from tests.vms.machines import PYTHON

# The two machines may have different CPUs.
ANY_CPU = ("--cpu-baseline", "v2")

_WAIT = """
import os, time
def wait_for(name="go"):
    while f"{name}-{os.environ['MAXRM_JOB_ID']}" not in os.listdir(os.environ["HOME"]):
        time.sleep(0.5)
def ready():
    print("ready", flush=True)
    wait_for()
"""


def python_job(source):
    return ("--", PYTHON, "-c", _WAIT + source)


# It says when it began, which a job that has started again would not repeat.
WAITING = python_job("began = time.time(); print(began); ready(); print(began)")


def went_on(output):
    first, ready, last = output.split()
    return (first, ready) == (last, "ready")


def history(job):
    return [(attempt["host"], attempt["outcome"]) for attempt in job["attempts"]]
