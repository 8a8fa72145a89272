"""A pool that has lost its scheduler's state, or the config folder of its admin or a user."""

import pytest

from tests.rig import Pool, eventually

STATE = "/var/tmp/maxrm-$(id -u)"
FORGET = "rm -r ~/.config/maxrm"
COUNT = "echo begun; until [ -e go ]; do sleep 0.1; done; echo ended"


def journal_finding(pool, **options):
    findings = pool.json("doctor", check=False, **options)
    (found,) = [each for each in findings if each["check"] == "journal"]
    return found["verdict"], found["remedy"]


def hostname(pool, host, **options):
    job = pool.submit("--host", host, "--", "hostname", **options)
    pool.job_in(job, "completed", **options)
    assert pool.maxrm("logs", job, **options).stdout == f"{host}\n"
    return int(job)


def restart_scheduler(pool):
    """The hosts then know a later epoch than a new journal would begin with."""
    pool.rig[pool.json("status")["master"]].kill("-m maxrm.scheduler")
    hostname(pool, "ws2")


def assert_nothing_runs(pool):
    for host in pool.rig:
        eventually(lambda h=host: not h.processes("maxrm") + h.processes("sleep"), timeout=10)


@pytest.fixture(scope="module")
def lab(make_module_rig):
    pool = Pool(make_module_rig("ws1", "ws2")).up()
    pool.join("alice")
    return pool


def test_a_running_scheduler_writes_a_deleted_journal_again(lab):
    held = lab.submit("--hold", "--", "true")
    lab.sh(f"rm {STATE}/*/journal.*")
    eventually(lambda: "written again" in str(lab.rig["ws1"].logs()))
    restart_scheduler(lab)
    assert lab.job(held)["state"] == "held"


def test_after_its_state_is_deleted_the_pool_works_and_a_restore_finds_the_saved_work(lab):
    saver = lab.submit("--host", "ws2", "--movable", "--", "sh", "-c", COUNT, user="alice")
    lab.job_in(saver, "running")
    lab.maxrm("admin", "backup", "lab.backup")
    restart_scheduler(lab)
    last = hostname(lab, "ws2")
    lab.sh(f"rm -r {STATE}")

    said = lab.up().up_result.stderr
    assert "was lost" in said and "maxrm admin restore" in said
    assert hostname(lab, "ws2") > last
    assert journal_finding(lab, user="alice") == ("problem", "run 'maxrm join ws1' again")
    lab.join("alice")
    eventually(lambda: not lab.rig["ws2"].processes("echo begun"), "the job to be saved")
    verdict, remedy = journal_finding(lab)
    assert (verdict, "maxrm admin restore" in remedy) == ("warning", True)

    lab.maxrm("admin", "restore", "lab.backup")
    assert lab.json("status")["journal_lost_at"] is None
    lab.rig.write("go", "", user="alice")
    lab.maxrm("release", saver)
    assert lab.job_in(saver, "completed")["attempts"][-1]["restored"]
    assert lab.maxrm("logs", saver, user="alice").stdout == "begun\nended\n"


def test_a_scheduler_without_its_journal_waits_for_up_and_repeats_no_id(lab):
    last = hostname(lab, "ws2")
    lab.rig["ws1"].reboot()
    lab.sh(f"rm {STATE}/*/journal.sqlite*")
    lab.sh(f"python -P -m maxrm.pool.keeper {STATE}/* >/dev/null 2>&1")
    eventually(lambda: "journal is lost" in str(lab.rig["ws1"].logs()))
    verdict, remedy = journal_finding(lab)
    assert (verdict, "maxrm admin restore" in remedy) == ("problem", True)
    assert "maxrm admin restore" in lab.up().up_result.stderr
    assert hostname(lab, "ws2") > last
    assert lab.job(last)["state"] == "completed"


def test_the_pool_file_and_a_login_bring_back_a_deleted_config_folder(lab):
    lab.join("alice")
    job = lab.submit("--host", "ws2", "--", "sleep", "600", user="alice")
    lab.job_in(job, "running")
    for words in (("up",), ("doctor", lab.file), ("join", "ws1")):
        lab.sh(FORGET)
        lab.maxrm(*words, on="ws2")
        assert lab.json("status")["admin"] and lab.job(job)["state"] == "running"
        assert lab.json("status", user="alice")["pool"] == "lab"

    lab.sh(FORGET, user="alice")
    lab.join("alice")
    assert [each["id"] for each in lab.json("jobs", user="alice")] == [job]

    lab.sh(FORGET)
    assert "Pool lab is down on 2 hosts" in lab.maxrm("down", cwd="/", on="ws2").stdout
    assert_nothing_runs(lab)
    lab.sh(FORGET)
    lab.up().job_in(job, "running", user="alice")


def test_a_pool_that_has_lost_its_state_and_its_config_folder_still_goes_up_and_down(lab):
    last = hostname(lab, "ws2")
    lab.sh(f"{FORGET}; rm -r {STATE}")
    assert "maxrm admin restore" in lab.up().up_result.stderr
    assert hostname(lab, "ws2") > last
    assert len(lab.rig["ws2"].processes("maxrm.pool.keeper")) == 1
    lab.join("alice")
    lab.sh(FORGET)
    lab.maxrm("down", lab.file, cwd="/")
    assert_nothing_runs(lab)


def test_spares_survive_one_deleted_folder_and_begin_anew_after_two(make_rig):
    pool = Pool(make_rig("ws1", "ws2", "ws3"), schedulers=("ws1", "ws3")).up()
    held = pool.submit("--hold", "--", "true")
    pool.maxrm("admin", "backup", "lab.backup")
    pool.sh(f"rm -r {STATE}")
    assert "lost" not in pool.up().up_result.stderr
    assert pool.job(held)["state"] == "held"

    last = hostname(pool, "ws2")
    for host in ("ws1", "ws3"):
        pool.sh(f"rm -r {STATE}", on=host)
    assert "maxrm admin restore" in pool.up().up_result.stderr
    assert hostname(pool, "ws2") > last
    pool.maxrm("admin", "restore", "lab.backup")
    eventually(lambda: pool.json("status")["spares"])
    restart_scheduler(pool)
    assert pool.job(held)["state"] == "held"


def test_the_embedded_pool_outlives_the_loss_of_either_folder(embedded):
    first = embedded.submit("--hold", "--", "true")
    embedded.sh('rm -r "${XDG_CONFIG_HOME:-$HOME/.config}"/maxrm')
    assert embedded.job(first)["state"] == "held"
    embedded.sh('rm -r "$MAXRM_STATE_DIR"/maxrm-*')
    second = embedded.maxrm("submit", "--hold", "--", "true")
    assert int(second.stdout) > int(first) and "maxrm admin restore" in second.stderr
    embedded.sh('rm -r "${XDG_CONFIG_HOME:-$HOME/.config}"/maxrm')
    embedded.maxrm("down")
    eventually(lambda: not embedded.processes(), "every process to end", timeout=10)
