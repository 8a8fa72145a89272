import gzip
import math

import pytest

from maxrm.formats.trace import read_load_trace, read_presence_trace
from maxrm.model.errors import InvalidInput

PLAIN = "time,a,bé\n1800000000,1.5,\n1800000300,2,104\n"


def read(tmp_path, data, reader=read_load_trace):
    path = tmp_path / "trace"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return reader(path)


@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        gzip.compress(PLAIN.encode(), mtime=0),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("\n", "\r\n\r\n"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ";").replace(".", ","),
        "Load, by host\n\n" + PLAIN + "# the end\n",
        'time, a, "bé",\n2027-01-15T08:00:00Z, 1.5%, NaN,\n2027-01-15 09:05+0100,2E0,104\n',
        "time,a,bé\n1800000000,1.5\ntime,a,bé\n1800000300,2,104",
    ],
    ids=range(11),
)
def test_a_trace_reads_the_same_however_it_was_saved(tmp_path, data):
    trace = read(tmp_path, data)
    assert (trace.hosts, trace.times) == (("a", "bé"), [1_800_000_000, 1_800_000_300])
    assert [trace.values[0][0], *trace.values[1]] == [1.5, 2, 104]
    assert math.isnan(trace.values[0][1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "no row that starts with a time"),
        ("1800000000,1\n", "line 1 has no header"),
        ("time,a,a\n1,1,1\n", "two columns are named 'a'"),
        ("time,,a\n1,1,1\n", "column 2 has no name"),
        ("a,time\n1,1\n", "the time is in column 2"),
        ("time,a\ns,%\n1,1\n", "line 2: 's' is not a time"),
        ("time,a\n01/02/2027 09:00,1\n", "line 2: .* is not a time"),
        ("time,a\n1800000000000,1\n", "not milliseconds"),
        ("time,a\n1,1,5\n", "line 2 has 2 values for 1 hosts"),
        ("time,a\n1,1\n2,Inf\n", "line 3, host a: 'Inf' is not a percentage"),
        ("time,a\n1,-1\n", "not a percentage"),
        ("time;a\n1;1,234\n", "ambiguous"),
        ("time,a\n3,1\n2,1\n1,1\n", "oldest row first"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-9], "gzip data is damaged"),
        (b"PK\3\4\0\0", "not text"),
    ],
    ids=range(15),
)
def test_a_wrong_trace_is_refused_with_the_cause(tmp_path, data, message):
    with pytest.raises(InvalidInput, match=message):
        read(tmp_path, data)


def test_presence_is_yes_or_no_and_nothing_between(tmp_path):
    trace = read(tmp_path, "time,a,b,c\n1,TRUE,0,1.0\n", read_presence_trace)
    assert list(trace.values[0]) == [1, 0, 1]
    with pytest.raises(InvalidInput, match="not a presence"):
        read(tmp_path, "time,a\n1,0.5\n", read_presence_trace)
