import json
import subprocess
import sys

import pytest

from maxrm.migrate.probe import namespace_advice


def probe(user, *prefix, **variables):
    command = [*prefix, sys.executable, "-m", "maxrm.migrate.probe"]
    environment = user.environment | {"TMPDIR": str(user.folder)} | variables
    found = subprocess.check_output([*user.as_user(), *command], env=environment, cwd="/")
    assert not list(user.folder.glob("maxrm-*"))
    return json.loads(found)


def test_a_good_host_passes_and_needs_no_remedy(user):
    assert probe(user) == {"problem": None, "remedy": ""}


def test_a_host_without_criu_is_told_how_to_get_one(user):
    found = probe(user, MAXRM_CRIU="")
    assert found["problem"] == "CRIU is not installed on this host"
    assert "build-criu" in found["remedy"] or "ppa:criu" in found["remedy"]


@pytest.mark.parametrize(
    "said",
    [
        "Error (criu/vdso.c:381): vdso: Unexpected rt vDSO area bounds",
        "criu: unrecognized option --unprivileged",
    ],
)
def test_a_criu_that_is_too_old_is_named(user, said):
    user.write("criu", f"#!/bin/sh\necho '{said}' >&2; exit 1\n")
    (user.folder / "criu").chmod(0o755)
    found = probe(user, MAXRM_CRIU=str(user.folder / "criu"))
    assert found["problem"] == "this host's CRIU is too old for its kernel"
    assert "criu" in found["remedy"]


def test_a_host_with_namespaces_switched_off_is_told_the_switch(user):
    off = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'
    found = probe(user, "unshare", "-Uc", "--keep-caps", "sh", "-c", off, "sh")
    assert found["problem"] == "user namespaces are switched off on this host"
    assert "user.max_user_namespaces=15000" in found["remedy"]


def test_ubuntus_apparmor_rule_is_recognised(tmp_path):
    assert namespace_advice("refused", str(tmp_path))[0] == "refused"
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    problem, remedy = namespace_advice("refused", str(tmp_path))
    assert "AppArmor" in problem
    assert "kernel.apparmor_restrict_unprivileged_userns=0" in remedy
