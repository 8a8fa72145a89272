"""A scheduler's lease in etcd. It is a spare, or the master, only while the lease lasts."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress

from maxrm.model.errors import Unavailable
from maxrm.wire.etcd import Etcd, EtcdRejected

LEASE_S = 2
_RENEW_S = 0.3
# etcd gives every lease its full time again when it has been without a leader, so silence does not
# show that the lease is gone. Nothing can be committed meanwhile, so waiting is safe.
_RENEW_TIMEOUT_S = 8.0


def grant(etcd: Etcd, seconds: int) -> int:
    return int(etcd.call("lease/grant", {"TTL": seconds})["ID"])


def revoke(etcd: Etcd, lease: int, retry_s: float = 5.0) -> None:
    with suppress(EtcdRejected):  # it has expired already
        etcd.call("lease/revoke", {"ID": str(lease)}, retry_s)


class EtcdLease:
    """A thread of its own renews it, so that a busy scheduler keeps it."""

    def __init__(self, etcd: Etcd) -> None:
        self.id = grant(etcd, LEASE_S)
        self.lost = ""  # the reason, once it is lost
        self.on_lost: Callable[[str], object] = lambda why: None  # called in the renewing thread
        self.stop_reason: Callable[[], str] = lambda: ""  # a reason ends the renewals
        self._etcd = etcd
        self._ended = threading.Event()
        threading.Thread(target=self._keep_alive, name="lease", daemon=True).start()

    def release(self) -> None:
        """End the lease now, so that a spare need not wait for it to expire."""
        self._ended.set()
        if not self.lost:
            self.lost = "it gave up its lease"
            with suppress(Unavailable):
                revoke(self._etcd, self.id, retry_s=0)

    def _keep_alive(self) -> None:
        with closing(self._etcd.another()) as etcd:
            why = ""
            while not why and not self._ended.is_set():
                why = self.stop_reason() or self._renew(etcd)
                self._ended.wait(0 if why else _RENEW_S)
        if not self._ended.is_set():
            self.lost = why
            self.on_lost(why)

    def _renew(self, etcd: Etcd) -> str:
        try:
            reply = etcd.call("lease/keepalive", {"ID": str(self.id)}, _RENEW_TIMEOUT_S)
        except Unavailable as error:
            return str(error)
        # Etcd answers for an expired lease without an error, and with no time left.
        return "" if int(reply["result"].get("TTL", 0)) > 0 else "its lease expired or was revoked"
