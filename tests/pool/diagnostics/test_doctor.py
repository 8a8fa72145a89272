import sys

import pytest

from maxrm.pool.diagnostics.doctor import clock_finding
from maxrm.pool.diagnostics.system_checks import install
from tests.rig import Pool
from tests.rig.commands import PIPES, finish


def troubles(findings):
    """Checkpoints depend on the machine, and have tests of their own."""
    return {
        (finding["host"], finding["check"]): finding
        for finding in findings
        if finding["verdict"] != "ok" and finding["check"] != "checkpoints"
    }


def test_doctor_passes_a_sound_pool_and_names_each_fault_with_its_remedy(make_rig):
    rig = make_rig("ws1", "ws2", "ws3", cron=True)
    ws1, ws2, ws3 = rig
    ws4 = rig.add("ws4", sshd=["AuthorizedKeysFile /etc/ssh/keys"])
    ws4.sh("install -m 644 /home/pool/.ssh/authorized_keys /etc/ssh/keys", user="root")
    pool = Pool(rig, hosts={"ws1": {}, "ws2": {}, "ws3": {}})
    pool.maxrm("up")
    findings = pool.json("doctor")
    assert set(troubles(findings)) <= {("ws1", "sleep"), *((h.name, "state folder") for h in rig)}
    checks = {finding["check"] for finding in findings if finding["host"] == "ws2"}
    assert checks >= {"ssh", "version", "clock", "shared folder", "owner sensing", "checkpoints"}

    pool.hosts["ws4"] = {}
    pool.up()
    logind = "mkdir -p /etc/systemd/logind.conf.d; echo $0 >/etc/systemd/logind.conf.d/a.conf"
    ws1.run("sh", "-c", logind, "IdleAction=suspend", user="root")
    ws2.run("sh", "-c", logind, "KillUserProcesses=yes", user="root")
    ws2.sh("ip rule add to 192.0.2.11 ipproto tcp dport 7410 prohibit", user="root")
    ws3.kill("sshd")
    ws4.sh("mount -t tmpfs -o mode=700 locked /home/pool", user="root")
    result = pool.maxrm("doctor", check=False)
    assert result.returncode == 1
    assert "remedy:" in result.stdout
    found = troubles(pool.json("doctor", check=False))
    assert "IdleAction" in found["ws1", "sleep"]["detail"]
    assert "KillUserProcesses=no" in found["ws2", "logout"]["remedy"]
    assert "a firewall keeps it from port 7410 of ws1" in found["ws2", "ports"]["detail"]
    assert "unreachable" in found["ws3", "ssh"]["detail"]
    assert "cannot read /home/pool" in found["ws4", "home"]["detail"]
    assert ("ws4", "pool keys") in found
    assert ("ws4", "shared folder") in found
    assert all(finding["remedy"] for finding in found.values())


PAUSING_DOCTOR = """
from maxrm.pool.diagnostics.doctor import diagnose
findings = diagnose(progress=lambda line: "again" in line and input(line + "\\n"))
print(*(finding.verdict for finding in findings if finding.check == "ports"))
"""


def test_a_port_that_opens_during_the_examination_is_not_blamed_on_a_firewall(make_rig):
    rig = make_rig("ws1", "ws2")
    pool = Pool(rig).up()
    rule = "to 192.0.2.11 ipproto tcp dport 7411 prohibit"
    rig["ws2"].sh(f"ip rule add {rule}", user="root")
    doctor = pool.spawn(sys.executable, "-c", PAUSING_DOCTOR, text=True, **PIPES)
    assert doctor.stdout.readline() == "Trying the closed ports again\n"
    rig["ws2"].sh(f"ip rule del {rule}", user="root")
    assert finish(doctor, input="\n").stdout == "ok ok\n"


def test_healthy_hosts_pass_before_the_first_start(make_rig):
    rig = make_rig("ws1", "ws2")
    rig.add("bare", maxrm=False)
    rig.write(".ssh/known_hosts", "")
    pool = Pool(rig)
    findings = pool.json("doctor", pool.file, "--accept-host-keys")
    assert {finding["host"] for finding in findings} == {"ws1", "ws2", "bare"}


def test_a_file_can_be_examined_before_it_is_up(make_rig):
    rig = make_rig("ws1")
    rig.add("bare", maxrm=False)
    pool = Pool(rig, xml='<state dir="/dev/shm"/>')
    found = troubles(pool.json("doctor", pool.file, check=False))
    assert "tmpfs" in found["ws1", "state folder"]["detail"]
    assert "--install" in found["bare", "version"]["remedy"]
    assert not rig["ws1"].processes("maxrm")


@pytest.mark.parametrize(
    ("most", "least", "detail"),
    [(9, -9, "agrees"), (62, 60, "60 s ahead"), (-60, -62, "60 s behind")],
)
def test_only_a_clock_that_is_surely_off_is_named(most, least, detail):
    assert detail in clock_finding(most, least).detail


@pytest.mark.parametrize(
    ("part", "mode", "verdict", "remedy"),
    [
        ("maxrm/a.py", 0o644, "ok", ""),
        ("maxrm/a.py", 0o646, "problem", "go-w"),
        (".", 0o757, "problem", "go-w"),
        ("maxrm/a.py", 0o640, "warning", "o+rX"),
        (".", 0o750, "warning", "o+x"),
    ],
)
def test_an_install_must_be_readable_by_all_and_writable_by_no_others(
    embedded, part, mode, verdict, remedy
):
    root = embedded.root
    (root / "maxrm").mkdir()
    (root / "maxrm/a.py").touch()
    for path in (root, root / "maxrm"):
        path.chmod(0o755)
    (root / part).chmod(mode)
    finding = install("/bin/sh", str(root / "maxrm"))
    assert finding.verdict == verdict
    assert remedy in finding.remedy
