"""The journal in etcd, beside the key that says who may write to it.

Under `/maxrm/POOL_ID/`:

    format          the version of this layout; it appears with the first snapshot
    leader          the master's host, on its lease
    epoch           the last epoch that was given out
    position        that of the last entry
    log/POSITION    an entry
    snapshot        the newest snapshot
    covered         the position that it covers
    parts/...       the pieces of entries and snapshots that are too large for one request
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from maxrm.model.errors import Unavailable
from maxrm.scheduler.store.journal import LeadershipLost
from maxrm.wire.etcd import (
    Etcd,
    EtcdRejected,
    Json,
    KeyValue,
    NoQuorum,
    NoSpace,
    created_at,
    delete,
    get,
    put,
)
from maxrm.wire.stored import refuse_newer
from maxrm.wire.transport.codec import decode, encode

FORMAT = 1
PART_BYTES = 512 * 1024  # etcd takes 1.5 MiB in a request
_PAGE = 64  # entries
_WRITE_TIMEOUT_S = 15.0


class Compacted(Unavailable):
    """The entries that were to be read have been replaced by a newer snapshot."""


class _EtcdValue(Struct, frozen=True, array_like=True):
    position: int
    data: bytes
    parts: str = ""  # the prefix of their keys, if the data is there instead
    count: int = 0


class Leadership(NamedTuple):
    """The master's entry in etcd."""

    host: str
    lease: int
    since: int  # etcd's revision at the election


class JournalStatus(NamedTuple):
    seeded: bool  # whether the journal has been begun
    leader: Leadership | None
    epoch: int
    position: int  # of the last entry


class EtcdJournal:
    """A Journal that anyone may read. Only the winner of `campaign` writes, while it leads."""

    def __init__(self, etcd: Etcd, pool_id: str) -> None:
        self.etcd = etcd
        self.prefix = f"/maxrm/{pool_id}/"
        self._epoch = 0
        self._leader_revision = -1

    def status(self, retry_s: float = 5.0) -> JournalStatus:
        """Raises NewerFormat if a later release has written here."""
        names = ("format", "leader", "epoch", "position")
        format, leader, epoch, position = self.etcd.read(
            *(get(self._key(name)) for name in names), patience_s=retry_s
        )
        refuse_newer("the journal in etcd", _number(format), FORMAT)
        leadership = (
            Leadership(leader[0].value.decode(), leader[0].lease, leader[0].created)
            if leader
            else None
        )
        return JournalStatus(bool(format), leadership, _number(epoch), _number(position))

    def campaign(self, host: str, lease: int, above: int = 0) -> int | None:
        """Become the leader, if there is none.

        Returns an epoch that is higher than `above` and all earlier ones, or None if another leads.
        """
        leader, counter = self._key("leader"), self._key("epoch")
        take = [put(leader, host.encode(), lease), get(leader), get(counter)]
        _, (*_, (leadership,), last) = self.etcd.transact([created_at(leader, 0)], take, take[1:])
        if leadership.lease != lease:
            return None
        self._leader_revision = leadership.created
        self._epoch = max(_number(last), above) + 1
        self._write(self._epoch, put(counter, b"%d" % self._epoch))
        return self._epoch

    def latest_snapshot(self) -> tuple[int, bytes] | None:
        (found,) = self.etcd.read(get(self._key("snapshot")))
        return self._assemble(found[0]) if found else None

    def read(self, after: int) -> Iterator[tuple[int, bytes]]:
        """Raises Compacted if the next entry is no longer kept."""
        while True:
            page, last = self.etcd.read(
                get(self._at("log", after + 1), self._at("log", after + 1 + _PAGE)),
                get(self._key("position")),
            )
            if after >= _number(last):
                return
            if not page or page[0].key != self._at("log", after + 1):
                raise Compacted(f"entry {after + 1} of the journal has been compacted")
            for pair in page:
                after, entry = self._assemble(pair)
                yield after, entry
            if after >= _number(last):
                return

    def append(self, entry: bytes, position: int, epoch: int) -> None:
        key, counter = self._at("log", position), self._key("position")
        value = self._stage(entry, "log", position, epoch)
        # The second condition makes a repeat harmless, however late it arrives.
        follows = {"key": counter.encode(), "target": "VALUE", "value": b"%d" % (position - 1)}
        writes = [put(key, value), put(counter, b"%d" % position)]
        try:
            done, found = self._transact(epoch, [follows], writes, [get(key)])
        except NoSpace:
            # etcd stores the write that fills it, and answers with this error all the same.
            done, found = False, self._read_as_master(epoch, get(key))
            if not found[0]:
                raise
        if not done and [pair.value for pair in found[0]] != [value]:
            raise LeadershipLost(f"epoch {epoch} may no longer write to the journal")

    def confirm(self, epoch: int) -> None:
        self._read_as_master(epoch)

    def save_snapshot(self, snapshot: bytes, position: int, epoch: int) -> None:
        """The first snapshot also begins the journal, whose next entry follows `position`."""
        value = self._stage(snapshot, "snapshot", position, epoch)
        counter, marker = self._key("position"), self._key("covered")
        begin = [put(self._key("format"), b"%d" % FORMAT), put(counter, b"%d" % position)]
        (before,) = self.etcd.read(get(marker))
        # Entries since the snapshot before stay, for a spare that is only a moment behind.
        kept = _number(before) + 1
        replace = [
            put(self._key("snapshot"), value),
            put(marker, b"%d" % position),
            delete(self._key("log/"), self._at("log", kept)),
            delete(self._key("parts/log/"), self._at("parts/log", kept)),
            delete(self._key("parts/snapshot/"), self._at("parts/snapshot", position)),
        ]
        unchanged = {"key": marker.encode(), "target": "VALUE", "value": b"%d" % (kept - 1)}
        condition = unchanged if before else created_at(marker, 0)
        if not self._transact(epoch, [condition], replace + ([] if before else begin))[0]:
            self.confirm(epoch)

    def close(self) -> None:
        self.etcd.close()

    def _key(self, name: str) -> str:
        return self.prefix + name

    def _at(self, kind: str, position: int) -> str:
        return f"{self.prefix}{kind}/{position:020}"

    def _stage(self, data: bytes, kind: str, position: int, epoch: int) -> bytes:
        """Write large data as parts, and return the value to commit.

        Parts mean nothing until that value is committed, and are deleted with their position.
        """
        if len(data) <= PART_BYTES:
            return encode(_EtcdValue(position, data))
        parts = f"{self._at(f'parts/{kind}', position)}/{os.urandom(8).hex()}/"
        starts = range(0, len(data), PART_BYTES)
        for index, start in enumerate(starts):
            self._write(epoch, put(f"{parts}{index}", data[start : start + PART_BYTES]))
        return encode(_EtcdValue(position, b"", parts, len(starts)))

    def _assemble(self, pair: KeyValue) -> tuple[int, bytes]:
        stored: _EtcdValue = decode(pair.value, _EtcdValue)
        pieces = [stored.data]
        for index in range(stored.count):
            (part,) = self.etcd.read(get(f"{stored.parts}{index}"))
            if not part:
                raise Compacted(f"position {stored.position} of the journal has been compacted")
            pieces.append(part[0].value)
        return stored.position, b"".join(pieces)

    def _read_as_master(self, epoch: int, *gets: Json) -> list[list[KeyValue]]:
        """Raises LeadershipLost unless the epoch still leads. It works even if etcd is full."""
        try:
            leader, *found = self.etcd.read(
                get(self._key("leader")), *gets, patience_s=_WRITE_TIMEOUT_S
            )
        except Unavailable as error:
            raise LeadershipLost(str(error)) from None
        if epoch != self._epoch or [leadership.created for leadership in leader] != [
            self._leader_revision
        ]:
            raise LeadershipLost(f"epoch {epoch} no longer holds the lease")
        return found

    def _write(self, epoch: int, *writes: Json) -> None:
        if not self._transact(epoch, [], list(writes))[0]:
            raise LeadershipLost(f"epoch {epoch} no longer holds the lease")

    def _fence(self) -> list[Json]:
        return [created_at(self._key("leader"), self._leader_revision)]

    def _transact(
        self,
        epoch: int,
        conditions: list[Json],
        writes: list[Json],
        reads: list[Json] | None = None,
    ) -> tuple[bool, list[list[KeyValue]]]:
        """Write as the leader.

        If the outcome is unknown this raises LeadershipLost, since only reading the journal afresh
        can tell what was stored.
        """
        if epoch != self._epoch:
            raise LeadershipLost(f"epoch {epoch} is not the one that was elected")
        try:
            return self.etcd.transact(
                self._fence() + conditions, writes, reads or (), patience_s=_WRITE_TIMEOUT_S
            )
        except NoQuorum as error:
            raise LeadershipLost(str(error)) from None
        except EtcdRejected as error:
            if error.repeated:
                raise LeadershipLost(str(error)) from None
            raise


def _number(found: list[KeyValue]) -> int:
    return int(found[0].value) if found else 0
