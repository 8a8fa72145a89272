"""What people type and what jobs print, without a window."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.fake_pool import FakePool
from maxrm.client import InvalidInput
from maxrm.client.management.lifecycle import check_pool_file
from maxrm.gui.first_start.pool_file import write_pool_file
from maxrm.gui.jobs.log_reading import excerpt_of
from maxrm.gui.jobs.timeline import spans_of
from maxrm.gui.submit.draft import plan_of


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("blender -f {task} 'a;b' \"c|d\"", ("blender", "-f", "{task}", "a;b", "c|d")),
        ("prog --level=3 a\\ b", ("prog", "--level=3", "a b")),
        ("a | b", None),
        ('echo "$HOME"', None),
        ("ls *.txt", None),
        ("X=1 prog", None),
        ("~/bin/prog", None),
        ("cd /tmp", None),
        ("prog # it's a comment", None),
        ("echo \"it's\" $A 'b'", None),
    ],
)
def test_a_line_gets_a_shell_only_if_it_needs_one(line, command):
    plan = plan_of({"command": line})
    assert plan.file.specs[0].command == (command or ("/bin/sh", "-c", line))
    assert plan.words[2:] == (["--", *command] if command else ["--shell", line])


@pytest.mark.parametrize(
    ("draft", "key"),
    [
        ({"cpus": "0"}, "cpus"),
        ({"time": "90"}, "time"),
        ({"when": "at"}, "at"),
        ({"when": "at", "at": "soon"}, "at"),
        ({"array": "9-1"}, "array"),
        ({"more": "--cpus"}, "more"),
        ({"more": "--hold=yes"}, "more"),
        ({"more": "--hold", "mode": "terminal"}, "more"),
        ({"after": "3", "when": "recurring"}, "after"),
    ],
)
def test_a_wrong_value_names_its_field(draft, key):
    with pytest.raises(InvalidInput) as caught:
        plan_of({"command": "true"} | draft)
    assert caught.value.field == key


def test_the_choices_of_time_and_mode_reach_the_job():
    assert plan_of({"command": "true", "when": "night", "at": "1"}).file.specs[0].at_night
    words = plan_of({"command": "xeyes", "mode": "x11", "when": "night", "array": "1-3"}).words
    assert words == ["maxrm", "run", "-X", "--", "xeyes"]


def test_a_log_reads_as_a_terminal_would_leave_it():
    data = b"\x1b[31mred\x1b[0m\r\n10%\r50%\r100%\n\xff\x00\n\nlast"
    assert excerpt_of(data, 0, len(data), 0).lines == ["red", "100%", "\ufffd\ufffd", "", "last"]


@given(st.text("aé€\n", max_size=20), st.integers(1, 300))
def test_a_window_of_a_log_loses_nothing_and_cuts_no_character(text, times):
    data = (text * times).encode()
    window = excerpt_of(data, 0, len(data), len(data))
    assert window.end == len(data)
    first = window.offsets[0] if data else 0
    assert "".join(window.lines) == data[first:].decode().replace("\n", "")


def test_a_timeline_has_every_wait_and_move():
    job = next(job for job in FakePool(3, 40).job_rows if job.attempts and job.state == "completed")
    spans = spans_of(job, 0)
    assert [s.state for s in spans] == ["queued", "migrating", "migrating", "queued", "completed"]
    assert all(a.end == b.start for a, b in pairwise(spans))
    assert (spans[0].start, spans[-1].end) == (job.submitted_at, job.ended_at)


@pytest.mark.parametrize(
    "text", ["ws1 ws2 big", "\ufeffws1,\r\nws2;big;\r\n\r\n", "# desks\nws[1\u20132]\t'big' ws1"]
)
def test_a_list_of_hosts_becomes_a_pool_file(tmp_path, text):
    config = check_pool_file(str(write_pool_file(tmp_path, "my lab", text)))
    assert (config.name, [host.name for host in config.hosts]) == ("my lab", ["ws1", "ws2", "big"])


def test_an_edited_pool_file_is_never_replaced(tmp_path):
    write_pool_file(tmp_path, "lab", "old")
    path = write_pool_file(tmp_path, "lab", "ws1")
    path.write_text(edited := path.read_text().replace('"ws1"', '"ws1" tags="gpu"'))
    for name, hosts, field in [
        ("lab", "ws2", "name"),
        ("../x", "a", "name"),
        ("b", "u@h", "hosts"),
    ]:
        with pytest.raises(InvalidInput) as caught:
            write_pool_file(tmp_path, name, hosts)
        assert caught.value.field == field
    assert path.read_text() == edited
