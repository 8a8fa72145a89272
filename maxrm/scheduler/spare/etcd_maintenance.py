"""A scheduler's thread that watches etcd's alarms and gives its free space back.

etcd's members compact old revisions by themselves, but their files shrink only when they are
defragmented. A member whose file reaches the quota raises the alarm NOSPACE, and etcd then takes
no writes until the alarm is disarmed. An etcd that the pool did not start may hold others' data,
so it is only watched.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from maxrm.model.errors import MaxrmError, Unavailable
from maxrm.model.pools.deployment import Deployment
from maxrm.scheduler.store.etcd_journal import EtcdJournal
from maxrm.wire.etcd import Etcd, EtcdRejected, Json, endpoints_of

log = logging.getLogger(__name__)

_MIB = 1024 * 1024
_CHECK_S = 2.0
_DEFRAGMENT_EVERY_S = 300.0
_RECOVER_EVERY_S = 10.0  # while the alarm NOSPACE lasts
_SLOW_CALL_S = 60.0
_MIN_WASTE_BYTES = 64 * _MIB  # less is not worth pausing a member for
_FULLEST_SHARE = 0.9  # of the quota, up to which an alarm is disarmed


class _Size(NamedTuple):
    file_bytes: int
    used_bytes: int


class EtcdMaintenance:
    def __init__(self, journal: EtcdJournal, deployment: Callable[[], Deployment]) -> None:
        """No other thread may use `journal`. `deployment` returns the current deployment."""
        self._journal, self._etcd, self._deployment = journal, journal.etcd, deployment
        self._defragment_at = self._recover_at = 0.0
        self.alarms: tuple[str, ...] = ()  # a sentence for each kind that is raised

    def run(self) -> None:
        while True:
            try:
                self.step()
            except MaxrmError as error:
                log.debug("etcd's maintenance failed: %s", error)
            time.sleep(_CHECK_S)

    def step(self) -> None:
        """Read the alarms, and free space if that is due. Unavailable is harmless."""
        raised, deployment = self._read_alarms(), self._deployment()
        no_space = [alarm for alarm in raised if alarm["alarm"] == "NOSPACE"]
        if time.monotonic() < (self._recover_at if no_space else self._defragment_at):
            return
        if not (deployment.etcd and deployment.etcd.members):
            return
        # Nobody can be elected while etcd is full, so without a master every scheduler helps.
        leader = self._journal.status().leader
        if not (leader.host == deployment.host if leader else no_space):
            return
        try:
            if no_space:
                self._recover(no_space)
            else:
                self._defragment_if_wasteful()
        finally:
            now = time.monotonic()
            self._defragment_at = now + _DEFRAGMENT_EVERY_S
            self._recover_at = now + _RECOVER_EVERY_S if no_space and self.alarms else 0.0

    def _read_alarms(self) -> list[Json]:
        raised: list[Json] = self._etcd.call("maintenance/alarm", {"action": "GET"}).get(
            "alarms", []
        )
        names = {}
        if raised:
            members = self._etcd.call("cluster/member/list", {})["members"]
            names = {member["ID"]: member.get("name") for member in members}
        hosts: dict[str, list[str]] = {}
        for alarm in raised:
            name = names.get(alarm.get("memberID")) or "a former member"
            hosts.setdefault(alarm["alarm"], []).append(name)
        alarms = tuple(self._describe(kind, sorted(some)) for kind, some in sorted(hosts.items()))
        for new in set(alarms) - set(self.alarms):
            log.warning("%s", new)
        self.alarms = alarms
        return raised

    def _describe(self, kind: str, hosts: list[str]) -> str:
        etcd = self._deployment().etcd
        if not (etcd and etcd.members):
            remedy = "its admin must fix that, and run 'etcdctl alarm disarm'"
            if kind == "NOSPACE":
                remedy = "its admin must run 'etcdctl compact', 'defrag' and 'alarm disarm'"
        elif kind == "NOSPACE":
            remedy = (
                "the scheduler is freeing space, and if this lasts, make room on that disk or "
                'raise <state etcd="..."/>'
            )
        else:
            remedy = "start the pool under a new name, and restore a backup"
        return f"etcd has the alarm {kind} on {', '.join(hosts)}, and takes no writes; {remedy}"

    def _defragment_if_wasteful(self) -> None:
        least_waste = min(_MIN_WASTE_BYTES, self._quota_bytes() // 4)
        for member in self._members():
            with suppress(Unavailable):
                size = _size_of(member)
                if size.file_bytes - size.used_bytes > max(size.used_bytes, least_waste):
                    _defragment(member)

    def _recover(self, alarms: list[Json]) -> None:
        revision = self._etcd.call("maintenance/status", {})["header"]["revision"]
        with suppress(EtcdRejected):  # it is compacted that far already
            compaction = {"revision": revision, "physical": True}
            self._etcd.call("kv/compaction", compaction, least_timeout_s=_SLOW_CALL_S)
        sizes = []
        for member in self._members():
            with suppress(Unavailable):
                _size_of(member)  # a member that is off fails here, without the long wait
                sizes.append(_defragment(member).file_bytes)
        if sizes and max(sizes) < _FULLEST_SHARE * self._quota_bytes():
            for alarm in alarms:
                self._etcd.call("maintenance/alarm", alarm | {"action": "DEACTIVATE"})
            log.info("etcd has room again, and its alarm is disarmed")
            self._read_alarms()

    def _quota_bytes(self) -> int:
        return self._deployment().config.etcd_quota_mib * _MIB

    def _members(self) -> Iterator[Etcd]:
        """A client of each member in turn. A member pauses while it is defragmented."""
        for url in endpoints_of(self._deployment()):
            with closing(self._etcd.only(url)) as member:
                yield member


def _size_of(member: Etcd) -> _Size:
    status = member.call("maintenance/status", {}, patience_s=1.0)
    return _Size(int(status["dbSize"]), int(status["dbSizeInUse"]))


def _defragment(member: Etcd) -> _Size:
    member.call("maintenance/defragment", {}, patience_s=0, least_timeout_s=_SLOW_CALL_S)
    size = _size_of(member)
    log.info("defragmented a member of etcd to %.1f MiB", size.file_bytes / _MIB)
    return size
