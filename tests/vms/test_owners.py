"""What systemd's control groups do for the owner of ws2."""

import re

from tests.rig import eventually
from tests.vms.jobs import ANY_CPU, WAITING, python_job, went_on
from tests.vms.machines import PATIENCE_S

JOB_GROUP = "/sys/fs/cgroup/user.slice/user-61002.slice/user@*/app.slice/maxrm-*/maxrm-*"


def owners_share(lab, program):
    return float(lab.ws2.run(program, 40, user="owner").stdout.split()[-1])


def test_the_owner_keeps_98_percent_of_the_cpu_beside_a_guest(lab):
    program = lab.compile("share")
    lab.ws2.run(program, 5, user="owner")
    alone = owners_share(lab, program)
    job = lab.start_job("ws2", "--", program, 3000)
    eventually(lambda: lab.job(job)["can_move"], "the guest to settle", timeout=PATIENCE_S)
    beside = owners_share(lab, program)
    print(f"the owner gets {alone:.1%} alone, and {beside:.1%} beside a guest")
    assert beside >= 0.98 * alone
    assert lab.job(job)["state"] == "running"
    # A login is other work too, so this waits there, and then starts no program.
    limit = f"cd {JOB_GROUP}; sleep 5; read -r limit <cpu.max; echo $limit"
    eventually(lambda: lab.ws2.root(limit) == "100000 100000", "the guest's release")


def test_a_throttled_job_says_so_and_can_still_be_moved(lab):
    job = lab.start_job("ws2", *ANY_CPU, *WAITING)
    lab.ws2.root("systemd-run -q -u backup -p User=owner sh -c 'while :; do :; done'")
    try:
        eventually(lambda: "throttled" in lab.job(job)["reason"], "the note", timeout=PATIENCE_S)
        lab.maxrm("migrate", job)
    finally:
        lab.ws2.root("systemctl stop backup")
    lab.let_go(job)
    assert went_on(lab.output(job))


def test_the_kernel_holds_a_job_to_its_limits_and_spares_the_others(lab):
    bystander = lab.start_job("ws2", *WAITING)
    groups = lab.ws2.root(f"cd {JOB_GROUP}; cat pids.max ../../../../pids.max cgroup.procs")
    own, users, *members = map(int, groups.split())
    assert (own, len(members)) == (users // 2, 1)

    # The supervisor's samples would end it too, so that is stopped meanwhile.
    hog = lab.start_job("ws2", "--memory", "60M", *python_job("ready(); b'x' * 200_000_000"))
    supervisor = lab.ws2.root("pgrep -n maxrm-super")
    lab.ws2.root(f"kill -STOP {supervisor}; echo max | tee {JOB_GROUP}/cpu.max")
    try:
        lab.run("touch", f"go-{hog}")
        killed = f"grep -h '^oom_kill [1-9]' {JOB_GROUP}/memory.events"
        eventually(lambda: lab.ws2.root(killed), "the kill", timeout=PATIENCE_S)
    finally:
        lab.ws2.root(f"kill -CONT {supervisor}")
    assert "over its memory limit" in lab.job_in(hog, "failed")["reason"]

    assert len(lab.let_go(bystander)["attempts"]) == 1
    assert lab.ws2.root(f"ls -d {JOB_GROUP}", check=False) == ""


def test_the_doctor_tells_of_cgroups_cpus_and_sleep_and_its_root_line_works(lab):
    found = {(f["host"], f["check"]): f for f in lab.json("doctor", user="pool")}
    assert [f for f in found.values() if f["verdict"] != "ok" and f["check"] != "sleep"] == []
    assert "delegated control group (cpu, memory, pids)" in found["ws2", "cgroups"]["detail"]
    assert "x86-64-v3" in found["ws1", "cpu"]["detail"]
    assert "GNOME suspends it after 15m" in found["ws2", "sleep"]["detail"]
    assert "maxrm owner install" in found["ws2", "sleep"]["remedy"]

    lab.ws2.root(re.search("systemctl .*", found["ws2", "cgroups"]["remedy"])[0])
    assert lab.ws2.root("cat /sys/fs/cgroup/user.slice/user-61001.slice/cpu.idle") == "1"
    lab.ws2.root("systemctl set-property user-61001.slice CPUWeight=")

    check = "from maxrm.pool.diagnostics.desktop_checks import *; print(sleep(schedules=False))"
    setting = "org.gnome.settings-daemon.plugins.power sleep-inactive-ac-timeout"
    lab.ws2.sh(f"gsettings set {setting} 0", user="bob")  # as on Ubuntu
    assert "stays awake" in lab.ws2.python(check, user="bob")


def test_a_user_who_may_not_linger_runs_jobs_without_a_cgroup_and_is_told_the_cure(lab):
    rule = """polkit.addRule(function (action, subject) {
        if (subject.user == "bob" && /linger/.test(action.id)) return polkit.Result.NO;
    });"""
    lab.ws2.root("cat >/etc/polkit-1/rules.d/bob.rules; systemctl restart polkit", input=rule)
    lab.maxrm("join", "ws1", user="bob")
    group = lab.maxrm("run", "--host", "ws2", "--", "cat", "/proc/self/cgroup", user="bob").stdout
    assert "/session-" in group
    found = {(f["host"], f["check"]): f for f in lab.json("doctor", user="bob", check=False)}
    assert found["ws1", "logout"]["verdict"] == found["ws1", "cgroups"]["verdict"] == "ok"
    assert found["ws2", "logout"]["verdict"] == "problem"
    assert found["ws2", "cgroups"]["remedy"] == "have root run: loginctl enable-linger bob"
