"""A scheduler's lease in etcd. Its seat as a spare, or as the master, lasts as long as that."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress

from maxrm.model.errors import Unavailable
from maxrm.wire.transport.etcd import Etcd, EtcdRejected

LEASE_S = 2
_RENEW_S = 0.3
# etcd gives every lease its full time again when it has been without a leader, so silence does not
# show that the lease is gone. Nothing can be committed meanwhile, so waiting is safe.
_SILENCE_S = 8.0


def grant(etcd: Etcd, seconds: int) -> int:
    return int(etcd.call("lease/grant", {"TTL": seconds})["ID"])


def revoke(etcd: Etcd, lease: int, patience_s: float = 5.0) -> None:
    with suppress(EtcdRejected):  # it has lapsed already
        etcd.call("lease/revoke", {"ID": str(lease)}, patience_s)


class EtcdLease:
    """Renewed by a thread of its own, so that a busy scheduler keeps it."""

    def __init__(self, etcd: Etcd) -> None:
        self.id = grant(etcd, LEASE_S)
        self.lost = ""  # why, once it is
        self.when_lost: Callable[[str], object] = lambda why: None  # called in that thread
        self.objection: Callable[[], str] = lambda: ""  # a reason to let it lapse
        self._etcd = etcd
        self._ended = threading.Event()
        threading.Thread(target=self._keep, name="lease", daemon=True).start()

    def give_up(self) -> None:
        """End it now, so that a spare need not wait for it to lapse."""
        self._ended.set()
        if not self.lost:
            self.lost = "it gave up its lease"
            with suppress(Unavailable):
                revoke(self._etcd, self.id, patience_s=0)

    def _keep(self) -> None:
        with closing(self._etcd.another()) as etcd:
            why = ""
            while not why and not self._ended.is_set():
                why = self.objection() or self._renew(etcd)
                self._ended.wait(0 if why else _RENEW_S)
        if not self._ended.is_set():
            self.lost = why
            self.when_lost(why)

    def _renew(self, etcd: Etcd) -> str:
        try:
            reply = etcd.call("lease/keepalive", {"ID": str(self.id)}, _SILENCE_S)
        except Unavailable as error:
            return str(error)
        # A lease that has lapsed is no error: its answer has no time left.
        return "" if int(reply["result"].get("TTL", 0)) > 0 else "its lease lapsed or was revoked"
