"""What worked with a release works now, and what it stored opens whole."""

import gzip
import json
from datetime import UTC
from pathlib import Path

import pytest

from maxrm.monitor_master.curves import ClassCurves
from maxrm.scheduler.store.history import HISTORY_FILE, History
from maxrm.scheduler.store.replica import Replica
from maxrm.scheduler.store.sqlite import JOURNAL_FILE, SqliteJournal
from tests.released.install import RELEASES
from tests.released.surface import breaks, surface
from tests.scheduler.core.world import MONDAY

HERE = Path(__file__).parent


@pytest.fixture(params=RELEASES)
def release(request, tmp_path):
    for file in (HERE / request.param).iterdir():
        data = file.read_bytes()
        (tmp_path / file.name.removesuffix(".gz")).write_bytes(
            gzip.decompress(data) if file.suffix == ".gz" else data
        )
    return tmp_path


def test_no_released_name_argument_flag_or_stored_field_is_broken(release):
    assert list(breaks(json.loads((release / "surface.json").read_text()), surface())) == []


def test_each_kind_of_break_is_noticed():
    released = {"f": {"a": [0, True], "b": [1, False]}, "g": {}}
    present = {"f": {"b": [0, False], "c": [None, True], "d": [None, False]}}
    found = sorted(breaks(released, present))
    assert found == ["f has lost a", "f has moved b", "f now requires c", "g is gone"]


def test_a_released_journal_and_history_open_whole(release):
    journal = SqliteJournal(str(release / JOURNAL_FILE))
    replica = Replica(journal, History(str(release / HISTORY_FILE)))
    state, history = replica.state, replica.history
    assert (list(state.submissions), state.ledger.next_number) == ([2, 3, 4], 5)
    assert history.submission(1).spec.command == ("echo", "caf\udce9")
    assert history.blob(history.submission(1).environment) == b"A=1"
    assert (history.job(1, None).exit_code, history.job(2, 1).phase) == (3, "completed")
    running = state.job("2.2")
    assert (running.phase, running.line, running.images[0].hosts) == ("running", "y", ("a", "b"))
    assert state.submissions[3].waits_for == {"2": "completed"}
    assert state.ledger.blobs[state.submissions[3].script] == b"#!/bin/sh\n"
    assert state.job("4").phase == "held"


def test_released_curves_still_know_their_host(release):
    curves = ClassCurves.load((release / "curves").read_bytes(), UTC)
    assert curves.hosts() == ["a"]
    assert curves.outlook("a", MONDAY + 3 * 86_400).cpu_percent[4] == pytest.approx(60, abs=3)
