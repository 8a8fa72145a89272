"""--on-end and --mail. A take-over is in tests/end_to_end/failures/test_spares.py."""

import email
import email.policy

import pytest

from tests.rig import eventually
from tests.rig.commands import PATH

SENDMAIL = """#!/bin/sh
{ echo "X-Arguments: $*"; cat; } >"$HOME/mail.new" && mv "$HOME/mail.new" "$HOME/mail-$MAXRM_JOB_ID"
"""


@pytest.fixture(scope="module")
def here(module_embedded):
    """Its PATH has a sendmail that puts each message in a file."""
    (program := module_embedded.home / "sendmail").write_text(SENDMAIL)
    program.chmod(0o755)
    module_embedded.env["PATH"] = f"{module_embedded.home}:{PATH}"
    return module_embedded


def written(path):
    return eventually(lambda: path.read_text(), path.name, ignoring=(FileNotFoundError,))


def test_one_line_runs_and_one_mail_goes_for_a_whole_array(here):
    hook = ["--on-end", 'echo "$MAXRM_JOB_ID $MAXRM_STATE $COLOUR" >>ends', "--env", "COLOUR=red"]
    mail = [
        "--mail",
        "ann@lab.org,bo",
        "--name",
        "caf\N{LATIN SMALL LETTER E WITH ACUTE}\nBcc: x@y",
    ]
    job = here.submit("--array", "1-3", *hook, *mail, "--", "test", "{task}", "!=", "2")
    message = email.message_from_string(
        written(here.home / f"mail-{job}"), policy=email.policy.default
    )
    assert message["X-Arguments"] == "-i ann@lab.org bo"
    assert (
        message["Subject"]
        == f"maxrm job {job} (caf\N{LATIN SMALL LETTER E WITH ACUTE} Bcc: x@y) failed"
    )
    assert "Bcc" not in message
    assert "Tasks: 2 completed, 1 failed" in message.get_content()

    later = here.submit("--hold", *hook, "--", "true")
    written(here.folder / "ends")
    here.maxrm("cancel", later)
    eventually(lambda: "cancelled" in written(here.folder / "ends"))
    assert (here.folder / "ends").read_text() == f"{job} failed red\n{later} cancelled red\n"
    assert here.job("last")["id"] == later


def test_mail_for_failures_only_is_not_sent_for_a_success(here):
    flags = ["--mail", "ann", "--mail-only-failure", "--on-end", "echo >done-$MAXRM_JOB_ID"]
    good, bad = (here.submit(*flags, "--", program) for program in ("true", "false"))
    for job in (good, bad):
        written(here.folder / f"done-{job}")
    assert [(here.home / f"mail-{job}").exists() for job in (good, bad)] == [False, True]


def test_a_hook_that_fails_is_shown_and_the_job_stays_completed(here):
    job = here.submit("--on-end", "echo no room >&2; exit 3", "--", "true")
    shown = eventually(lambda: here.job(job)["hook_problem"])
    assert shown.startswith("--on-end exited with 3: no room")
    assert shown in here.maxrm("show", job).stdout
    assert here.job(job)["state"] == "completed"


@pytest.mark.parametrize("address", ["-oQ/tmp", "|touch x", "/etc/passwd", "a@b\nBcc:c@d"])
def test_only_an_address_is_taken_for_one(here, address):
    refused = here.maxrm("submit", "--mail", address, "--", "true", check=False)
    assert (refused.returncode, "is not a mail address" in refused.stderr) == (2, True)
