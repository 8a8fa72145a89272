"""Logouts, restarts, sleep, shutdowns and reboots, with KillUserProcesses=yes."""

import time

from tests.rig import eventually
from tests.vms.jobs import ANY_CPU, WAITING, history, python_job, went_on
from tests.vms.machines import PATIENCE_S

GROWING = python_job("""
began = time.time()
print(began, "ready", flush=True)
wait_for("grow")
if os.uname().nodename == "ws2":
    ballast = b"x" * 900_000_000
    open("grown", "w").close()
wait_for()
print(began)
""")


def boot_ws2(lab):
    """Returns the seconds from the end of its boot until the pool has it back."""
    lab.ws2.power_on()
    lab.ws2.wait_for_boot()
    booted_at = time.monotonic()
    is_back = lambda: lab.json("hosts")[1]["state"] not in ("asleep", "down")  # noqa: E731
    eventually(is_back, "ws2 to return", timeout=PATIENCE_S)
    took_s = time.monotonic() - booted_at
    lab.wait_for_hosts()
    return took_s


def test_jobs_and_services_outlive_every_login_and_lingering_ends_with_the_last_job(lab):
    job = lab.start_job("ws2", *WAITING)
    daemon = lab.ws2.root("pgrep -f maxrm.pool.keepe[r]")
    lab.ws2.log_out("alice")
    lab.ws2.log_out("pool")
    lab.ws1.root("pkill -STOP -f 'maxrm[.]scheduler'; pkill -KILL -f 'maxrm[.]launch'")
    sessions = "loginctl list-sessions --no-legend | grep -E 'alice|pool' | grep -vc manager"
    eventually(lambda: lab.ws2.root(sessions, check=False) == "0", "the logouts")
    time.sleep(15)  # logind stops a user's systemd 10 s after their last session
    lab.ws1.root("pkill -KILL -f 'maxrm[.]scheduler'")
    eventually(lambda: lab.maxrm("status"), "the scheduler", timeout=PATIENCE_S)
    assert lab.ws2.root("pgrep -f maxrm.pool.keepe[r]") == daemon
    assert history(lab.let_go(job)) == [("ws2", "completed")]

    lingering = "ls /var/lib/systemd/linger"
    assert "alice" in lab.ws2.root(lingering)
    eventually(lambda: lab.ws2.root(lingering) == "pool", "the runner's end", timeout=PATIENCE_S)


def test_a_service_that_is_killed_for_memory_does_not_stop_the_others(lab):
    shown = lab.sh("systemctl --user show -p OOMPolicy --value 'maxrm-*.service'", user="pool")
    assert shown == "continue"
    shown = lab.ws2.sh("systemctl --user show -p OOMPolicy --value 'maxrm-*-services-*'")
    assert shown == "continue"


def test_sleep_waits_for_an_image_and_the_job_goes_on_afterwards(lab):
    job = lab.start_job("ws2", "--host", "ws2", "--movable", *WAITING)
    # QEMU's own suspend loses the network. logind and systemd do all else that they would.
    lab.ws2.root("""mkdir -p /run/systemd/system/systemd-suspend.service.d; cd /run/systemd/system
        printf '[Service]\\nExecStart=\\nExecStart=sh -c "until rm /run/wake; do sleep 1; done"' \\
            >systemd-suspend.service.d/test.conf
        systemctl daemon-reload""")
    saved_at = None
    for _ in range(2):  # the lock must be taken again after a sleep
        eventually(lambda: "maxrm" in lab.ws2.root("systemd-inhibit --list --what=sleep"))
        lab.ws2.root("systemctl suspend")
        eventually(lambda: lab.json("hosts")[1]["state"] == "asleep", "its sleep")
        eventually(lambda before=saved_at: lab.job(job)["last_checkpoint_at"] != before, "an image")
        saved_at = lab.job(job)["last_checkpoint_at"]
        lab.ws2.root("touch /run/wake")
        lab.wait_for_hosts()
    assert history(lab.let_go(job)) == [("ws2", "completed")]


def test_a_shutdown_keeps_the_work_and_the_host_returns_by_itself(lab):
    # Emulation makes even a small dump take longer than the usual 5 s.
    delay = "[Login]\\nInhibitDelayMaxSec=90"
    lab.ws2.root(
        f"mkdir -p /run/systemd/logind.conf.d; printf '{delay}' >/run/systemd/logind.conf.d/a.conf"
    )
    lab.ws2.root("systemctl reload systemd-logind; pkill -f 'maxrm[.]monitor_slave'")
    eventually(lambda: "maxrm" in lab.ws2.root("systemd-inhibit --list --what=shutdown"))
    lab.wait_for_hosts()
    job = lab.start_job("ws2", *ANY_CPU, *WAITING)
    lab.ws2.shut_down()
    assert lab.json("hosts")[1]["state"] == "asleep"
    took_s = boot_ws2(lab)
    print(f"ws2 was back {took_s:.0f} s after its boot")
    ended = lab.let_go(job)
    assert (ended["state"], ended["attempts"][-1]["restored"]) == ("completed", True)
    assert went_on(lab.output(job))


def test_a_shutdown_that_outruns_the_dump_falls_back_on_the_periodic_image(lab):
    job = lab.start_job("ws2", *ANY_CPU, "--checkpoint-every", "60s", *GROWING)
    copies = f"ls /var/tmp/maxrm-61002/*/images | grep '^{job}-'"
    eventually(lambda: lab.ws1.root(copies), "a copy of its image", timeout=PATIENCE_S)
    lab.run("touch", f"grow-{job}")
    eventually(lambda: lab.ws1.root("rm /srv/home/alice/grown") == "", "its growth")
    lab.ws2.shut_down()
    boot_ws2(lab)
    ended = lab.let_go(job)
    assert ended["attempts"][0]["outcome"] in ("lost", "evicted")
    assert (ended["state"], ended["attempts"][-1]["restored"]) == ("completed", True)
    assert went_on(lab.output(job))


def test_the_scheduler_returns_after_a_reboot_although_its_home_is_automounted(lab):
    job = lab.submit("--hold", "--", "true")
    lab.ws1.shut_down()
    lab.ws1.power_on()
    lab.ws1.wait_for_boot()
    eventually(lambda: lab.maxrm("release", job), "the scheduler", timeout=PATIENCE_S)
    lab.maxrm("wait", job)
    lab.wait_for_hosts()


def test_down_removes_the_unit_the_cron_line_and_the_lingering(lab):
    lab.maxrm("down", user="pool")
    for machine in lab.machines:
        assert "pool" not in machine.root("ls /var/lib/systemd/linger")
        assert machine.root("pgrep -u pool -f maxr[m]", check=False) == ""
    assert lab.sh("crontab -l; find .config/systemd -name 'maxrm*'", user="pool") == ""
    lab.maxrm("up", user="pool")
    lab.wait_for_hosts()
