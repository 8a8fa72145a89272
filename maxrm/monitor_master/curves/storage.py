"""The stored form of a class's curves. A change to any record's layout needs a new VERSION."""

import zlib

import msgspec
import numpy as np

from maxrm.model.errors import InvalidInput, NewerFormat
from maxrm.monitor_master.curves.bins import OpenBin
from maxrm.monitor_master.curves.fitting import CurveFitter
from maxrm.monitor_master.curves.presence import Hazard
from maxrm.monitor_master.curves.records import HostRecords

VERSION = 1


class _CurvesHeader(msgspec.Struct):
    version: int


class _Envelope(_CurvesHeader):
    crc32: int
    body: bytes


class _Part(msgspec.Struct):
    shared: bytes
    by_host: dict[str, bytes]


class _Body(msgspec.Struct):
    pooled_hour: int
    bins: dict[str, OpenBin]
    parts: dict[str, _Part]


def parts(fits: CurveFitter) -> dict[str, HostRecords | Hazard]:
    """Everything that holds parameters by host, under its stored name."""
    return {
        "cpu": fits.cpu.records,
        "memory": fits.memory.records,
        "cpu_recent": fits.cpu_recent.records,
        "memory_recent": fits.memory_recent.records,
        "occupancy": fits.occupancy,
        "returning": fits.returning,
        "leaving": fits.leaving,
    }


def dump(fits: CurveFitter) -> bytes:
    fits.flush()
    stored = {name: _pack(part) for name, part in parts(fits).items()}
    body = msgspec.msgpack.encode(_Body(fits.pooled_hour, fits.bins, stored))
    return msgspec.msgpack.encode(_Envelope(VERSION, zlib.crc32(body), body))


def restore(fits: CurveFitter, data: bytes) -> None:
    """Fill a new `fits` from what `dump` gave."""
    try:
        version = msgspec.msgpack.decode(data, type=_CurvesHeader).version
        if version > VERSION:
            raise NewerFormat(
                f"the saved curves have format {version}, and this maxrm reads up to {VERSION}; "
                "upgrade maxrm"
            )
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
        if zlib.crc32(envelope.body) != envelope.crc32:
            raise ValueError("wrong checksum")
        body = msgspec.msgpack.decode(envelope.body, type=_Body)
        fits.pooled_hour, fits.bins = body.pooled_hour, body.bins
        for name, part in parts(fits).items():
            _unpack(part, body.parts[name])
    except (msgspec.DecodeError, ValueError, KeyError) as error:
        raise InvalidInput(
            f"the saved curves are damaged ({error}); remove them, and they are learned again"
        ) from None


def _pack(part: HostRecords | Hazard) -> _Part:
    if isinstance(part, HostRecords):
        return _Part(part.template, part.by_host)
    by_host = {host: own.astype("<f4").tobytes() for host, own in part.by_host.items()}
    return _Part(part.shared.astype("<f8").tobytes(), by_host)


def _unpack(part: HostRecords | Hazard, stored: _Part) -> None:
    if isinstance(part, Hazard):
        part.shared = np.frombuffer(stored.shared, "<f8").reshape(part.shared.shape).copy()
        for host, own in stored.by_host.items():
            part.by_host[host] = np.frombuffer(own, "<f4").reshape(part.template.shape).copy()
    elif {len(stored.shared), *map(len, stored.by_host.values())} == {part.layout.itemsize}:
        part.template, part.by_host = stored.shared, stored.by_host
    else:
        raise ValueError("a record has the wrong size")
