import sqlite3

import pytest

from maxrm.model.errors import NewerFormat
from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.state.records import BlobStored, JobSubmitted, WaitingJobsChanged
from maxrm.scheduler.store.history import History
from maxrm.scheduler.store.replica import Replica
from maxrm.scheduler.store.sqlite import SqliteJournal
from maxrm.wire.transport.codec import encode


def open_replica(folder):
    return Replica(SqliteJournal(str(folder / "journal")), History(str(folder / "history")))


def add_job(replica, *, ended):
    number, spec = replica.state.ledger.next_number, JobSpec(command=("x" * 100_000,))
    records = [BlobStored("env", b"A=1"), JobSubmitted(number, "alice", spec, "env", None, 1.0)]
    if ended:
        records.append(WaitingJobsChanged(number, ("queued",), "cancelled", "", 2.0))
    for record in records:
        record.apply(replica.state)
    replica.commit(records, epoch=1)


def test_the_journal_stays_short_and_a_restart_finds_every_job(tmp_path):
    replica = open_replica(tmp_path)
    add_job(replica, ended=False)
    for _ in range(150):
        add_job(replica, ended=True)
        replica.maintain(epoch=1)
    add_job(replica, ended=True)  # the history has not written this one
    assert len(list(replica.journal.read(0))) < 50
    again = open_replica(tmp_path)
    assert (list(again.state.submissions), again.state.ledger.next_number) == ([1], 153)
    assert again.history.numbers(0, 999, "alice", 999) == list(range(2, 153))
    assert again.history.blob("env") == b"A=1"


@pytest.mark.parametrize("entry", [(2, "a later shape"), (1, [("LaterRecord", b"")])])
def test_an_entry_of_a_later_release_is_refused(tmp_path, entry):
    open_replica(tmp_path).journal.append(encode(entry), 1, 1)
    with pytest.raises(NewerFormat, match="upgrade maxrm"):
        open_replica(tmp_path)


@pytest.mark.parametrize("name", ["journal", "history"])
def test_a_database_of_a_later_release_is_refused_untouched(tmp_path, name):
    database = sqlite3.connect(tmp_path / name)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = (tmp_path / name).read_bytes()
    with pytest.raises(NewerFormat):
        open_replica(tmp_path)
    assert (tmp_path / name).read_bytes() == before
