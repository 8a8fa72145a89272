from tests.rig import eventually

# Loaded by the scheduler: one kind of submission fails after it has changed the state.
FAULT = """
import sys

if "maxrm.scheduler" in sys.orig_argv:
    from maxrm.scheduler.core.wiring import REQUEST_HANDLERS
    from maxrm.wire.rpc.requests import SubmitJob

    def serve(core, asked, submit=REQUEST_HANDLERS[SubmitJob]):
        answer = submit(core, asked)
        return 1 / 0 if asked.request.spec.name == "poison" else answer

    REQUEST_HANDLERS[SubmitJob] = serve
"""


def test_a_request_that_trips_the_core_fails_alone_and_leaves_no_trace(embedded):
    (embedded.home / "sitecustomize.py").write_text(FAULT)
    embedded.env["PYTHONPATH"] = str(embedded.home)
    running = embedded.submit("--shell", "until [ -e go ]; do sleep 0.1; done")
    embedded.job_in(running, "running")
    (scheduler,) = embedded.processes("-m maxrm.scheduler")

    failed = embedded.maxrm("submit", "--name", "poison", "--", "touch", "ran", check=False)
    assert (failed.returncode, "ZeroDivisionError" in failed.stderr) == (1, True)
    (embedded.folder / "go").touch()
    assert embedded.submit("--", "true") == "2"
    eventually(lambda: [j["state"] for j in embedded.json("jobs", "--all")] == ["completed"] * 2)
    assert len(embedded.job(running)["attempts"]) == 1
    assert scheduler.is_running() and not (embedded.folder / "ran").exists()
