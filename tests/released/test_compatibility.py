"""Processes, files and pickles of a release still find the names that they rely on."""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal

import pytest
from msgspec import Struct

from tests.released import compatibility
from tests.released.compatibility import shape, shape_breaks

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(path.parent.name for path in HERE.glob("*/compatibility.json")))
def release(request):
    return json.loads((HERE / request.param / "compatibility.json").read_text())


def test_every_released_request_and_message_keeps_its_tag_and_fields(release):
    present = [(name, kind.__name__, shape(kind)) for name, kind in compatibility.messages()]
    broken = []
    for name, class_name, fields in release["messages"]:
        # Two protocols may share a tag, and a struct without a tag may have any name.
        found = [(now, list(shape_breaks(fields, has))) for tag, now, has in present if tag == name]
        if all(faults for _, faults in found):
            namesakes = [faults for now, faults in found if now == class_name]
            broken.append((name, class_name, min(namesakes, key=len, default="is gone")))
    assert broken == []


def test_each_kind_of_change_to_a_message_is_noticed():
    class Inner(Struct):
        size: int

    class Before(Struct, tag="Ping", array_like=True):
        mode: Literal["fast", "slow"]
        inner: list[Inner]

    class After(Struct, tag="Pong", array_like=True):
        inner: list[int]
        mode: Literal["fast"]
        count: int
        optional: Inner | None = None

    assert sorted(shape_breaks(shape(Before), shape(After))) == [
        "has lost [type=Ping]",
        "has lost inner.size",
        "has lost mode=slow",
        "has moved inner",
        "has moved mode",
        "now requires count",
    ]


def test_errors_keep_the_names_that_answers_carry(release):
    assert set(release["errors"]) - set(compatibility.error_names()) == set()


def test_every_released_program_can_still_be_started(release):
    assert [name for name in release["programs"] if not compatibility.is_program(name)] == []
    assert [p for p in release["run by path"] if not (compatibility.ROOT / p).exists()] == []
    assert all(callable(resolve_name(name)) for name in release["entry points"])


def test_the_source_still_writes_each_stored_name_mark_and_sentence(release):
    assert [text for text in release["texts"] if not compatibility.has_text(text)] == []


def test_policy_functions_keep_the_names_that_why_and_pool_files_use(release):
    assert set(release["policy functions"]) - set(compatibility.policy_functions()) == set()


def test_a_pickle_finds_each_public_class_where_the_release_defined_it(release):
    for defined_as, public_name in release["pickled names"]:
        assert resolve_name(defined_as) is resolve_name(public_name)
