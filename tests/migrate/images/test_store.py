import os
import random
import shutil
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maxrm.migrate.errors import CheckpointError
from maxrm.migrate.images.checksums import RunningSums
from maxrm.migrate.images.manifest import VERSION, Frozen, Manifest, Part, pack
from maxrm.migrate.images.store import ImageStore

FROZEN = Frozen(pid=1001, last_pid=1001, uid=1, gid=1, clocks=(0, 0), streams=())


def make(store, image, job="7", size=3000, memory=None):
    with store.draft(size, 100) as draft:
        for name, length in (("empty.img", 0), ("pages-1.img", size), ("tree.img", 9)):
            with open(os.path.join(draft, name), "wb") as file:
                content = random.Random(length).randbytes(length)
                file.write(memory if memory is not None and name == "pages-1.img" else content)
        sums = RunningSums(draft, to_sync=True)
        parts = tuple(Part(name, *sums.catch_up(name)) for name in os.listdir(draft))
        store.commit(
            draft, image, Manifest(job=job, parts=parts, frozen=FROZEN, notes=b"notes"), 100
        )
    return b"".join(store.read(image))


@pytest.fixture
def source(tmp_path):
    return ImageStore(tmp_path / "source")


@pytest.fixture
def target(tmp_path):
    return ImageStore(tmp_path / "target")


@pytest.mark.parametrize("step", [1, 7, 4096, 1 << 20])
def test_a_copy_arrives_whole_however_it_is_cut(source, target, step):
    data = make(source, "a")
    target.receive("a", (data[at : at + step] for at in range(0, len(data), step)))
    assert target.list() == [("7", "a")]
    assert target.manifest("a").notes == b"notes"
    assert b"".join(target.read("a")) == data


def test_a_change_to_any_byte_or_to_the_length_of_a_copy_is_refused(source, target, tmp_path):
    data = make(source, "a", size=20)
    changed = [data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :] for at in range(len(data))]
    for stream in (*changed, *(data[:at] for at in range(len(data))), data + b"x"):
        with pytest.raises(CheckpointError, match=r"damaged|cut short|no longer|not the id"):
            target.receive("a", [stream])
    assert os.listdir(tmp_path / "target") == []


def test_a_second_copy_is_harmless_and_repairs_a_damaged_one(source, target):
    data = make(source, "a")
    target.receive("a", [data])
    target.receive("a", [data], cap_mib=0)
    os.truncate(os.path.join(target.path("a"), "pages-1.img"), 10)
    target.receive("a", [data])
    assert b"".join(target.read("a")) == data


def pages(*numbers):
    return b"".join(random.Random(number).randbytes(4096) for number in numbers)


def test_only_changed_pages_travel_to_a_host_that_holds_an_earlier_image(source, target):
    target.receive("a", [make(source, "a", memory=pages(*range(1000)))])
    whole = make(source, "b", memory=pages(2000, *range(500), 2001, *range(507, 1000), 2002))
    sent = list(source.read("b", held=target.of_job("7")))
    assert sum(map(len, sent)) < 20 * 4096
    target.receive("b", sent)
    assert b"".join(target.read("b")) == whole


@given(*[st.lists(st.integers(0, 40), max_size=60)] * 2, st.binary(max_size=9))
def test_any_memory_is_rebuilt_exactly_from_any_other(tmp_path_factory, old, new, tail):
    source, target = (ImageStore(tmp_path_factory.mktemp("store")) for _ in range(2))
    target.receive("a", [make(source, "a", memory=pages(*old))])
    whole = make(source, "b", memory=pages(*new) + tail)
    target.receive("b", source.read("b", held=["a", "unknown"]))
    assert b"".join(target.read("b")) == whole


def test_a_damaged_earlier_image_spoils_no_copy_and_is_dropped(source, target):
    target.receive("a", [make(source, "a", memory=pages(1, 2, 3))])
    whole = make(source, "b", memory=pages(1, 2, 4))
    with open(os.path.join(target.path("a"), "pages-1.img"), "r+b") as file:
        file.write(b"oops")
    with pytest.raises(CheckpointError, match="damaged"):
        target.receive("b", source.read("b", held=target.of_job("7")))
    target.receive("b", source.read("b", held=target.of_job("7")))
    assert target.list() == [("7", "b")]
    assert b"".join(target.read("b")) == whole


def test_the_cap_counts_every_image_on_the_host(source, target):
    data = make(source, "a", size=700_000)
    target.receive("a", [data], cap_mib=1)
    with pytest.raises(CheckpointError, match="would take 2 MiB, over the pool's cap of 1 MiB"):
        target.receive("b", [data], cap_mib=1)
    target.drop("a")
    target.receive("b", [data], cap_mib=1)


def test_dropping_a_jobs_images_spares_the_others(source):
    for image, job in (("a", "7"), ("b", "7"), ("c", "7.1")):
        make(source, image, job)
    for image in (*source.of_job("7"), "a"):
        source.drop(image)
    assert source.list() == [("7.1", "c")]
    with pytest.raises(CheckpointError, match="no longer on this host"):
        list(source.read("a"))


def test_a_sweep_takes_the_drafts_of_the_dead_alone(source, tmp_path):
    with source.draft(0, 1) as live:
        (tmp_path / "source/.dead").mkdir()
        source.sweep()
        assert os.listdir(tmp_path / "source") == [os.path.basename(live)]
        assert source.list() == []


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "/etc", "a\0"])
def test_no_name_leads_out_of_the_store(target, name):
    with pytest.raises(CheckpointError, match="not the id"):
        target.drop(name)
    packed = pack(Manifest(job="7", parts=(Part(name, 0, 0),), frozen=FROZEN))
    with pytest.raises(CheckpointError, match="impossible file"):
        target.receive("a", [len(packed).to_bytes(4, "big"), packed])


def test_an_image_that_came_in_passing_is_synced_when_it_is_sent_to_be_kept(
    source, target, monkeypatch
):
    data, synced, fsync = make(source, "a"), set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))
    target.receive("a", [data], sync=False)
    assert not synced
    target.receive("a", [data], sync=True)
    assert synced >= {entry.inode() for entry in os.scandir(target.path("a"))}


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda image: os.truncate(f"{image}/tree.img", 1), "image_corrupt"),
        (lambda image: os.unlink(f"{image}/tree.img"), "image_corrupt"),
        (lambda image: os.unlink(f"{image}/manifest"), "image_corrupt"),
        (shutil.rmtree, "image_missing"),
    ],
)
def test_a_failure_has_its_kind(source, spoil, kind):
    make(source, "a")
    spoil(source.path("a"))
    with pytest.raises(CheckpointError) as caught:
        list(source.read("a"))
    assert caught.value.kind == kind


def test_an_image_of_a_later_release_is_refused_and_left(source, tmp_path):
    make(source, "a")
    later = (VERSION + 1).to_bytes(2, "big") + b"anything"
    manifest = tmp_path / "source/a/manifest"
    manifest.write_bytes(zlib.crc32(later).to_bytes(4, "big") + later)
    with pytest.raises(CheckpointError, match="upgrade maxrm"):
        source.verify("a")
    source.sweep()
    assert source.of_job("7") == ()
    assert manifest.read_bytes().endswith(later)
