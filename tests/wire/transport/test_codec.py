import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maxrm.model.errors import InvalidInput, NewerFormat
from maxrm.model.spec import JobSpec
from maxrm.wire import stored
from maxrm.wire.transport.codec import Malformed, decode, encode
from maxrm.wire.transport.frames import FrameReader, frame

TEXT = st.binary(max_size=8).map(os.fsdecode)


@given(st.lists(TEXT), st.dictionaries(TEXT, TEXT), st.none() | st.binary(), st.integers(1, 50))
def test_any_bytes_survive_as_text_however_the_stream_is_cut(words, env, script, piece):
    spec = JobSpec(command=tuple(words), env=env, script=script)
    stream, reader = frame(spec) * 2, FrameReader(JobSpec)
    pieces = [stream[start : start + piece] for start in range(0, len(stream), piece)]
    assert [message for data in pieces for message in reader.feed(data)] == [spec, spec]


@given(st.sampled_from([b"", b"\xc1"]), st.binary(max_size=20))
def test_noise_is_malformed(prefix, noise):
    with pytest.raises(Malformed):
        decode(prefix + noise, JobSpec)


def test_fields_of_a_later_release_are_ignored():
    assert decode(encode({"command": ["a"], "later": 1}), JobSpec) == JobSpec(command=("a",))


def test_an_oversized_frame_is_refused_from_its_header():
    with pytest.raises(Malformed, match="over the limit"):
        FrameReader(JobSpec, 100).feed(b"\0\0\1\0")


def test_a_stored_file_is_private_and_a_newer_or_damaged_one_is_refused(tmp_path):
    path = tmp_path / "file"
    stored.save(path, [1], version=2)
    assert (stored.load(path, list[int], version=2), path.stat().st_mode & 0o777) == ([1], 0o600)
    with pytest.raises(NewerFormat, match="has format 2"):
        stored.load(path, list[int])
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InvalidInput, match="damaged"):
        stored.load(path, list[int], version=2)
