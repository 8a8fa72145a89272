import json
import subprocess
import sys

import pytest

from maxrm.migrate import criu
from maxrm.migrate.probe import how_to_get_criu, namespace_advice


def probe(user, *prefix, **variables):
    command = [*prefix, sys.executable, "-m", "maxrm.migrate.probe"]
    environment = user.environment | {"TMPDIR": str(user.folder)} | variables
    found = subprocess.check_output([*user.as_user(), *command], env=environment, cwd="/")
    assert not list(user.folder.glob("maxrm-*"))
    return json.loads(found)


def test_a_good_host_passes_and_needs_no_remedy(user):
    assert probe(user) == {"problem": None, "remedy": "", "needs_criu": False}


def test_a_host_without_criu_is_told_how_to_get_one(user):
    found = probe(user, MAXRM_CRIU="")
    assert found["problem"] == "CRIU is not installed on this host"
    assert "criu" in found["remedy"] and "maxrm up --install" in found["remedy"]


@pytest.mark.parametrize(
    ("id", "like", "release", "words"),
    [
        ("debian", "", "12", "scripts/build-criu"),
        ("debian", "", "13", ": sudo apt install criu"),
        ("debian", "", "", ": sudo apt install criu"),
        ("ubuntu", "debian", "22.04", "ppa:criu/ppa"),
        ("ubuntu", "debian", "24.04", "ppa:criu/ppa"),
        ("ubuntu", "debian", "26.04", ": sudo apt install criu"),
        ("linuxmint", "ubuntu debian", "22", "ppa:criu/ppa"),
        ("fedora", "", "43", "sudo dnf install criu"),
        ("rhel", "fedora", "9.6", "sudo dnf install criu"),
        ("rocky", "rhel centos fedora", "10.0", "sudo dnf install criu"),
        ("arch", "", "", "criu.org"),
    ],
)
def test_each_distribution_is_told_its_own_way_to_get_criu(id, like, release, words):
    assert words in how_to_get_criu({"ID": id, "ID_LIKE": like, "VERSION_ID": release})


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("kill -KILL $$", "it was killed (Killed)"),
        ("echo 'Warn  (criu/tty.c:1): idle talk'; kill -SEGV $$", "it was killed (Segmentation"),
        ("echo 'Warn  (criu/tty.c:1): idle talk'; exit 3", "it exited with 3"),
        (
            "echo 'Error (criu/util.c:7): No pipe'; echo 'Error (criu/dump.c:9): FAILED'; exit 1",
            "No pipe",
        ),
    ],
)
def test_the_cause_of_a_failure_is_told_from_what_criu_logs_in_every_run(user, ending, cause):
    user.write("criu", f'#!/bin/sh\n{criu.find()} "$@"\n{ending}\n')
    (user.folder / "criu").chmod(0o755)
    found = probe(user, MAXRM_CRIU=str(user.folder / "criu"))
    assert found["problem"].startswith(f"CRIU failed: {cause}")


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
    assert "apparmor_parser -r /etc/apparmor.d/maxrm-launcher" in remedy
    assert "sysctl" not in remedy
