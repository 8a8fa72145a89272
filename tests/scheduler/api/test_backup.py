import gzip
import stat

import pytest

from maxrm.client import Client, JobSpec
from maxrm.client.management.backup import back_up, restore
from maxrm.model.errors import InvalidInput, NewerFormat, Refused
from tests.rig import Embedded, Pool, eventually

SLEEP = ("sleep", "600")


def states(account):
    return {job["id"]: job["state"] for job in account.json("jobs", "--all")}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A backup with jobs 1 (failed), 2 (running), 3 (waiting for 2) and 4 (held). Then 5 came."""
    file = tmp_path_factory.mktemp("backups") / "lab.backup"
    with Embedded() as account:
        with account.current(), Client() as client:
            client.wait(client.submit(("sh", "-c", "exit 3")).id)
            client.wait_started(client.submit(SLEEP).id)
            client.submit(JobSpec(command=("true",), after=("2",)))
            client.submit(JobSpec(command=("printenv", "SAID"), env={"SAID": "kept"}, hold=True))
            assert account.json("admin", "backup", file)["ended_jobs"] == 1
            client.submit(JobSpec(command=("true",), after=("2",)))
        account.file = file
        yield account


def test_a_backup_is_private(saved):
    assert stat.S_IMODE(saved.file.stat().st_mode) == 0o600


def test_a_new_pool_gets_the_history_holds_the_rest_and_reuses_no_id(saved, embedded):
    done = embedded.json("admin", "restore", saved.file)
    assert (done["restored_jobs"], done["held_jobs"]) == (3, 3)
    assert states(embedded) == {"1": "failed", "2": "held", "3": "held", "4": "held"}
    assert [attempt["outcome"] for attempt in embedded.job("2")["attempts"]] == ["lost"]
    assert embedded.submit("--hold", "--", "true") == done["next_id"] and int(done["next_id"]) > 5
    assert f"leading in epoch {done['epoch'] + 1}" in str(embedded.logs()) and done["epoch"] > 1

    embedded.maxrm("release", "4")
    embedded.job_in("4", "completed")
    assert embedded.maxrm("logs", "4").stdout == "kept\n"
    assert restore(saved.file).restored_jobs == 0
    assert states(embedded)["4"] == "completed"


def test_the_same_pool_loses_nothing_that_happened_since(saved):
    saved.maxrm("cancel", "4")
    assert saved.json("admin", "restore", saved.file)["next_id"] == "6"
    assert states(saved) == {
        "1": "failed",
        "2": "running",
        "3": "held",
        "4": "cancelled",
        "5": "held",
    }


def test_a_pool_whose_own_jobs_have_the_same_ids_is_left_alone(saved, embedded):
    embedded.submit("--hold", "--", "true")
    with pytest.raises(Refused, match="under a new name"):
        restore(saved.file)
    assert embedded.submit("--hold", "--", "true") == "2"


def newer(data):
    return gzip.compress(gzip.decompress(data).replace(b"\n\0\0\0\1", b"\n\0\0\0\2", 1))


@pytest.mark.parametrize(
    ("spoil", "error", "words"),
    [
        (lambda data: b"", InvalidInput, "is not a backup"),
        (lambda data: gzip.compress(b"notes"), InvalidInput, "is not a backup"),
        (lambda data: data[:-9], InvalidInput, "is damaged"),
        (lambda data: gzip.compress(gzip.decompress(data)[:-30]), InvalidInput, "is damaged"),
        (lambda data: data[:-8] + bytes(4) + data[-4:], InvalidInput, "is damaged"),
        (newer, NewerFormat, "upgrade maxrm"),
    ],
)
def test_a_bad_file_is_refused_before_any_pool_is_touched(saved, embedded, spoil, error, words):
    (embedded.folder / "bad").write_bytes(spoil(saved.file.read_bytes()))
    with pytest.raises(error, match=words):
        restore("bad")
    assert not embedded.processes()


def test_a_backup_replaces_no_other_file_and_names_a_missing_folder(embedded):
    (embedded.folder / "thesis.tex").write_text("mine")
    for name, words in (("thesis.tex", "not a backup"), (".", "not a backup"), ("no/x", "No such")):
        with pytest.raises(InvalidInput, match=words):
            back_up(name)
    assert [file.read_text() for file in embedded.folder.iterdir()] == ["mine"]


def test_a_restore_reaches_the_spare_and_is_only_for_the_pools_account(saved, make_rig):
    rig = make_rig("ws1", "ws2")
    pool = Pool(rig, schedulers=["ws1", "ws2"]).up()
    assert "but not the loss of ws2" in pool.up_result.stdout + pool.up_result.stderr
    pool.join("alice")
    file = rig.write("lab.backup", saved.file.read_bytes())
    for verb, name in (("backup", "mine"), ("restore", file)):
        refused = pool.maxrm("admin", verb, name, user="alice", check=False)
        assert (refused.returncode, "only pool, who runs" in refused.stderr) == (1, True)

    pool.maxrm("admin", "restore", file)
    eventually(lambda: pool.json("status")["spares"])
    rig[pool.json("status")["master"]].kill("-m maxrm.scheduler")
    assert states(pool) == {"1": "failed", "2": "held", "3": "held", "4": "held"}
