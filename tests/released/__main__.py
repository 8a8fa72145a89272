"""python -m tests.released: records this version's names, and samples of what it stores."""

import gzip
import json
import tempfile
from datetime import UTC
from pathlib import Path

from maxrm import __version__
from maxrm.monitor_master.curves import ClassCurves
from maxrm.scheduler.store.formats import decode_entry
from maxrm.scheduler.store.history import HISTORY_FILE, History
from maxrm.scheduler.store.replica import Replica
from maxrm.scheduler.store.sqlite import JOURNAL_FILE, SqliteJournal
from tests.released import compatibility
from tests.released.surface import surface
from tests.scheduler.core.world import MONDAY, World


def busy_world():
    """The jobs that test_promises.py expects to find."""
    world = World()
    world.finish(world.submit(command=("echo", "caf\udce9"), environment={"A": "1"}), 3)
    array = world.submit("bob", tasks=(1, 2, 3), lines=("x", "y", "z"), max_running=1)
    world.finish(f"{array}.1")
    world.save_periodically(f"{array}.2")
    world.submit(after=(array,), script=b"#!/bin/sh\n")
    world.submit(hold=True)
    return world


def store(folder):
    replica = Replica(
        SqliteJournal(f"{folder}/{JOURNAL_FILE}"), History(f"{folder}/{HISTORY_FILE}")
    )
    entries = busy_world().journal
    for position, entry in enumerate(entries):
        records = decode_entry(entry)
        for record in records:
            record.apply(replica.state)
        replica.commit(records, 1)
        if position == len(entries) - 3:
            replica.snapshot(1)
    replica.history.close()
    replica.journal.close()
    curves = ClassCurves(UTC)
    for step in range(3 * 288):
        curves.observe("a", MONDAY + 300 * step, 60, 20, False)
    (folder / "curves").write_bytes(curves.dump())


target = Path(__file__).parent / __version__
target.mkdir()  # a release's samples are never made again
lines = (
    f"{json.dumps(name)}: {json.dumps(members)}" for name, members in sorted(surface().items())
)
(target / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
(target / "compatibility.json").write_text(compatibility.record())
with tempfile.TemporaryDirectory() as scratch:
    store(Path(scratch))
    for file in Path(scratch).iterdir():
        (target / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
