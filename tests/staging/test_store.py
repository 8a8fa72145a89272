import os
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from maxrm.client.jobs import staging
from maxrm.model.errors import InvalidInput, MaxrmError, Refused
from maxrm.model.spec import JobSpec
from maxrm.staging import trees
from maxrm.staging.scratch_folder import ScratchFolder, clear_scratch, hold_scratch
from maxrm.staging.spool import serve_spool
from maxrm.staging.store import UNUSED_S, StagingStore
from maxrm.staging.transfer import put_tree
from maxrm.wire.channels.blocking import BlockingChannel
from maxrm.wire.messages.orders import Launch
from maxrm.wire.messages.staging import TreeEntry
from maxrm.wire.messages.streams import Failed


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home/data/deep").mkdir(parents=True)
    (tmp_path / "home/data/deep/a").write_text("alpha")
    (tmp_path / "home/data/empty").touch()
    (tmp_path / "outside").write_text("beta")
    return tmp_path / "home"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(
        StagingStore, "_shortfall_bytes", lambda _: 0
    )  # whatever this machine's disk is like
    return StagingStore(str(tmp_path))


@contextmanager
def connect_to(store):
    def serve():
        channel = BlockingChannel.on_socket(theirs)
        with theirs, suppress(OSError):
            try:
                serve_spool(channel, store._state)
            except MaxrmError as error:
                channel.send(Failed(str(error)))

    ours, theirs = socket.socketpair()
    server = threading.Thread(target=serve)
    server.start()
    with ours:
        yield BlockingChannel.on_socket(ours)
    server.join()


def listed(home, *stage_in, **fields):
    return staging.list_inputs(
        JobSpec(command=("true",), folder=str(home), stage_in=stage_in, **fields)
    )


def send(store, name, tree):
    """Returns the paths that had to be read."""
    paths, read = {entry.content: entry.path for entry in tree.entries}, []
    with connect_to(store) as channel:
        put_tree(channel, name, tree, lambda content: read.append(paths[content]) or paths[content])
    return read


def filled(store, home, *stage_in, **fields):
    tree = listed(home, *stage_in, **fields)
    send(store, "s/inputs", tree)
    launch = Launch(command=("true",), folder=str(home), stage_in=stage_in, **fields)
    workspace = ScratchFolder(str(home.parent), "1", 1, launch)
    inputs = workspace.arrange(tree)
    workspace.fill(store, inputs, inputs)
    return workspace, home.parent / "staging/scratch/1/work"


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_a_content_is_sent_once_whatever_it_is_called(store, home):
    assert len(send(store, "one/inputs", listed(home, "data"))) == 2
    (home / "copy").write_text("alpha")
    assert send(store, "two/inputs", listed(home, "copy", "data")) == []


def test_a_file_that_changes_on_its_way_is_refused(store, home):
    tree = listed(home, "data/deep/a")
    (home / "data/deep/a").write_text("omega")
    with pytest.raises(Refused, match="changed"):
        send(store, "s/inputs", tree)
    assert store.load("s/inputs") is None


def test_paths_keep_their_place_unless_they_are_outside(store, home):
    (home / "data/link").symlink_to("../../outside")
    (home / "data/deep/circle").symlink_to("..")
    _, work = filled(store, home, "data", "../outside")
    assert files_in(work) == ["data/deep/a", "data/empty", "data/link", "outside"]
    assert (work / "data/link").read_text() == "beta"


def test_any_name_survives_with_its_mode_and_date(store, home):
    names = [os.fsdecode(b"\xff"), "a\nb", "-r *", "é"]
    for name in names:
        (home / name).write_bytes(os.fsencode(name))
        (home / name).chmod(0o751)
    _, work = filled(store, home, *names)
    for name in names:
        given, staged = (home / name).stat(), (work / name).stat()
        assert (staged.st_mode, staged.st_mtime_ns) == (given.st_mode, given.st_mtime_ns)
        assert (work / name).read_bytes() == os.fsencode(name)


def test_htcondor_paths_are_flattened(store, home):
    _, work = filled(store, home, "data/deep/a", "data/", dialect="condor")
    assert files_in(work) == ["a", "deep/a", "empty"]


def test_with_nothing_named_the_results_are_what_is_new_or_changed(store, home):
    workspace, work = filled(store, home, "data")
    (work / "data/deep/a").write_text("omega")
    (work / "new").write_text("")
    assert [entry.path for entry in workspace.results(store).entries] == ["data/deep/a", "new"]


def test_named_results_may_be_patterns_and_missing_ones_are_noted(store, home):
    workspace, work = filled(store, home, stage_out=("out/*.png", "odd[1]", "absent"))
    for name in ("out/1.png", "out/2.txt", "odd[1]"):
        (work / name).write_text(name)
    results = workspace.results(store)
    assert [entry.path for entry in results.entries] == ["odd[1]", "out/1.png"]
    assert results.missing == ("absent",)


def test_a_large_input_is_shared_with_the_cache_which_notices_damage(store, home, monkeypatch):
    monkeypatch.setattr(staging, "SHARED_BYTES", 5)
    assert not listed(home, "data/deep/a", stage_out=("data",)).entries[0].shared
    _, work = filled(store, home, "data/deep/a")
    assert (work / "data/deep/a").stat().st_nlink == 2
    (work / "data/deep/a").chmod(0o600)
    (work / "data/deep/a").write_text("omega")
    assert send(store, "again/inputs", listed(home, "data/deep/a"))


def test_inputs_go_a_day_after_their_jobs_but_results_stay(store, home):
    ended, live, results = (
        listed(home, path) for path in ("data/deep/a", "data/empty", "../outside")
    )
    for name, tree in [("old/inputs", ended), ("new/inputs", live), ("old/results-1", results)]:
        send(store, name, tree)
    store.release({"new"})
    store.tidy()
    assert store.load("old/inputs") == ended
    store.tidy(now=time.time() + 2 * UNUSED_S)
    assert store.load("old/inputs") is None
    assert store.missing_contents(ended.contents())
    assert not store.missing_contents(live.contents() | results.contents())


def test_a_dead_supervisors_scratch_folder_is_cleared_but_not_a_live_ones(store, home):
    held = hold_scratch(str(home.parent))
    _, work = filled(store, home, "data")
    (work / "data").chmod(0o500)
    clear_scratch(str(home.parent))
    assert work.exists()
    os.close(held)
    clear_scratch(str(home.parent))
    assert not os.listdir(work.parent.parent)


@pytest.mark.parametrize("path", ["../up", "/etc/x", "a/../../b", "", "a//b"])
def test_no_entry_leaves_its_folder(tmp_path, path):
    with pytest.raises(InvalidInput, match="leads out"):
        trees.lay_out([TreeEntry(path, "folder")], str(tmp_path), print)


@pytest.mark.parametrize(
    ("stage_in", "stage_out", "named"),
    [
        (("absent",), (), "absent in: No such file"),
        (("pipe",), (), "no file or folder"),
        (("outside", "../outside"), (), "both be staged in as outside"),
        ((), ("../up",), "not within the job's folder"),
    ],
)
def test_what_cannot_be_staged_is_refused_at_submission(home, stage_in, stage_out, named):
    os.mkfifo(home / "pipe")
    (home / "outside").touch()
    with pytest.raises(InvalidInput, match=named):
        listed(home, *stage_in, stage_out=stage_out)
