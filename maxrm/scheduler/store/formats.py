"""Journal entries and snapshots as bytes."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from maxrm.model.errors import NewerFormat
from maxrm.scheduler.core.state.durable import Ledger, State, StatePart
from maxrm.scheduler.core.state.records import Record
from maxrm.scheduler.core.wiring import PARTS, RECORDS, new_state
from maxrm.wire.stored import refuse_newer
from maxrm.wire.transport.codec import decode, encode

T = TypeVar("T")

FORMAT = 1
_Named = list[tuple[str, bytes]]
_RECORDS = {kind.__name__: kind for kind in RECORDS}
_SNAPSHOT_PARTS: dict[str, type[Ledger | StatePart]] = {
    "Ledger": Ledger,
    **{kind.__name__: kind for kind in PARTS},
}


def _pack(values: Iterable[object]) -> bytes:
    return encode((FORMAT, [(type(value).__name__, encode(value)) for value in values]))


def _unpack(data: bytes, kinds: dict[str, type[T]], what: str) -> list[T]:
    refuse_newer(what, decode(data[1:2], int), FORMAT)
    versioned: tuple[int, _Named] = decode(data, tuple[int, _Named])
    named = versioned[1]
    for name in {name for name, _ in named} - kinds.keys():
        raise NewerFormat(f"{what} holds a {name}, which this maxrm does not know; upgrade maxrm")
    return [decode(body, kinds[name]) for name, body in named]


def encode_entry(records: Iterable[Record]) -> bytes:
    return _pack(records)


def decode_entry(entry: bytes) -> list[Record]:
    return _unpack(entry, _RECORDS, "the journal")


def encode_snapshot(state: State) -> bytes:
    return _pack([replace(state.ledger, served=list(state.served.items())), *state.parts.values()])


def decode_snapshot(snapshot: bytes) -> State:
    ledger, *parts = _unpack(snapshot, _SNAPSHOT_PARTS, "the journal's snapshot")
    assert isinstance(ledger, Ledger)
    return new_state(ledger, [part for part in parts if isinstance(part, StatePart)])
