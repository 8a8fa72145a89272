"""A client of etcd v3's JSON gateway, which tries one member after another until one answers.

The published clients talk to one member and have one timeout for all calls. For a take-over in
seconds, a silent member must be given up in a fraction of a second.
"""

import base64
import http.client
import os
import ssl
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from maxrm.model.errors import InvalidInput, Unavailable
from maxrm.model.pools.deployment import ETCD_CLIENT_PORT, Deployment
from maxrm.model.pools.etcd import EtcdAccess
from maxrm.wire.stored import write_atomically

Json = dict[str, Any]

_PATIENCE_S = 5.0
_FIRST_TIMEOUT_S = 0.6
_MAX_TIMEOUT_S = 8.0
_SLOWEST_BYTES_S = 2e6
# gRPC's codes for a request that any member would refuse in the same way.
_INVALID, _NOT_FOUND, _FORBIDDEN, _EXHAUSTED, _PRECONDITION, _OUT_OF_RANGE = 3, 5, 7, 8, 9, 11
_FINAL = {_INVALID, _NOT_FOUND, _FORBIDDEN, _EXHAUSTED, _PRECONDITION, _OUT_OF_RANGE}


class NoQuorum(Unavailable):
    """No member gave an answer in time. The request may or may not have taken effect."""


class EtcdRejected(Unavailable):
    """etcd refused the request. Unless `repeated`, no earlier try can have taken effect."""

    def __init__(self, message: str, repeated: bool) -> None:
        super().__init__(message)
        self.repeated = repeated


class NoSpace(EtcdRejected):
    """A member's file is at its quota. The write that got it there may have taken effect."""


class KeyValue(NamedTuple):
    key: str
    value: bytes
    created: int  # the revision
    lease: int


class Etcd:
    """One connection at a time, for one thread."""

    def __init__(self, endpoints: Callable[[], Sequence[str]], tls: ssl.SSLContext | None) -> None:
        """`endpoints` gives the members' URLs, nearest first; it is asked again at each call."""
        self._endpoints, self._tls = endpoints, tls
        self._url = ""
        self._connection: http.client.HTTPConnection | None = None

    def another(self) -> "Etcd":
        """A client of the same etcd for another thread."""
        return Etcd(self._endpoints, self._tls)

    def only(self, url: str) -> "Etcd":
        """A client of one member, for requests that concern that member alone."""
        return Etcd(lambda: [url], self._tls)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def call(
        self,
        method: str,
        request: Json,
        patience_s: float = _PATIENCE_S,
        least_timeout_s: float = 0.0,
    ) -> Json:
        """Every request must be safe to repeat. Raises NoQuorum or Rejected.

        `least_timeout_s` is how long a member may take over a request that is known to be slow.
        """
        body = msgspec.json.encode(request)
        deadline = time.monotonic() + patience_s
        urls = list(self._endpoints())
        first = urls.index(self._url) if self._url in urls else 0
        problems: dict[str, str] = {}
        tries = 0
        while True:
            url = urls[(first + tries) % len(urls)]
            timeout_s = min(_FIRST_TIMEOUT_S * 2 ** min(tries // len(urls), 8), _MAX_TIMEOUT_S)
            timeout_s = max(timeout_s + len(body) / _SLOWEST_BYTES_S, least_timeout_s)
            try:
                status, reply = self._post(url, method, body, timeout_s)
            except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
                problem = getattr(error, "strerror", None) or str(error)
            else:
                if status == 200 and "error" not in reply:
                    return reply
                problem = str(reply.get("message") or reply.get("error"))
                if reply.get("code") in _FINAL and "too many requests" not in problem:
                    kind = (
                        NoSpace
                        if reply["code"] == _EXHAUSTED and "space" in problem
                        else EtcdRejected
                    )
                    raise kind(f"etcd refuses: {problem}", repeated=tries > 0)
            self.close()
            problems[urlsplit(url).hostname or url] = problem
            tries += 1
            self._url = urls[(first + tries) % len(urls)]
            if time.monotonic() > deadline and tries >= len(urls):
                details = ", ".join(f"{host}: {why}" for host, why in problems.items())
                raise NoQuorum(f"etcd has no quorum ({details})")
            if tries % len(urls) == 0:
                time.sleep(0.05)

    def transact(
        self,
        conditions: list[Json],
        then: list[Json],
        otherwise: Sequence[Json] = (),
        patience_s: float = _PATIENCE_S,
    ) -> tuple[bool, list[list[KeyValue]]]:
        """Whether the conditions held, and what each operation of the branch taken read."""
        if not then:
            # A member answers a transaction with no operations from its own, perhaps stale, copy.
            raise ValueError("a transaction needs an operation")
        request = {"compare": conditions, "success": then, "failure": otherwise}
        reply = self.call("kv/txn", request, patience_s)
        ranges = [each.get("response_range", {}) for each in reply.get("responses", [])]
        # The gateway leaves out what is false, zero or empty.
        return reply.get("succeeded", False), [list(map(_pair, r.get("kvs", []))) for r in ranges]

    def read(self, *gets: Json, patience_s: float = _PATIENCE_S) -> list[list[KeyValue]]:
        """The results of several `get`s, all as of one moment that a majority confirms."""
        try:
            return self.transact([], list(gets), (), patience_s)[1]
        except NoSpace:
            # A full etcd 3.4 refuses every transaction, but still answers single reads.
            found, moment = [], Json()
            for each in gets:
                reply = self.call("kv/range", each["request_range"] | moment, patience_s)
                moment = moment or {"revision": reply["header"]["revision"]}
                found.append(list(map(_pair, reply.get("kvs", []))))
            return found

    def _post(self, url: str, method: str, body: bytes, timeout_s: float) -> tuple[int, Json]:
        if self._connection is None or url != self._url:
            self.close()
            self._url, self._connection = url, connect(url, self._tls, timeout_s)
        if self._connection.sock is not None:
            self._connection.sock.settimeout(timeout_s)
        self._connection.request("POST", f"/v3/{method}", body)
        response = self._connection.getresponse()
        return response.status, msgspec.json.decode(response.read(), type=Json)


def connect(url: str, tls: ssl.SSLContext | None, timeout_s: float) -> http.client.HTTPConnection:
    parts = urlsplit(url)
    if parts.scheme == "https":
        return http.client.HTTPSConnection(parts.netloc, timeout=timeout_s, context=tls)
    return http.client.HTTPConnection(parts.netloc, timeout=timeout_s)


def get(key: str, end: str | None = None, **options: int) -> Json:
    return {"request_range": _span(key, end) | options}


def put(key: str, value: bytes, lease: int = 0) -> Json:
    return {"request_put": {"key": key.encode(), "value": value, "lease": str(lease)}}


def delete(key: str, end: str | None = None) -> Json:
    return {"request_delete_range": _span(key, end)}


def created_at(key: str, revision: int) -> Json:
    """The condition that a key was created at this revision; 0 means that it does not exist."""
    return {"key": key.encode(), "target": "CREATE", "create_revision": str(revision)}


def end_of(prefix: str) -> str:
    return prefix[:-1] + chr(ord(prefix[-1]) + 1)


def _span(key: str, end: str | None) -> Json:
    return {"key": key.encode()} | ({"range_end": end.encode()} if end else {})


def _pair(found: Json) -> KeyValue:
    key, value = base64.b64decode(found["key"]).decode(), base64.b64decode(found.get("value", ""))
    return KeyValue(key, value, int(found["create_revision"]), int(found.get("lease", 0)))


def member_url(address: str, port: int) -> str:
    return f"https://{f'[{address}]' if ':' in address else address}:{port}"


def endpoints_of(deployment: Deployment) -> Sequence[str]:
    assert deployment.etcd is not None
    members, port = deployment.etcd.members, deployment.address.port + ETCD_CLIENT_PORT
    nearest = sorted(members, key=lambda name: name != deployment.host)
    return [member_url(members[name], port) for name in nearest] or deployment.config.etcd_endpoints


class TlsFiles(NamedTuple):
    authority: str | None
    certificate: str | None
    key: str | None

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.authority)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password=lambda: "")
        except OSError as error:
            files = ", ".join(filter(None, self))
            raise InvalidInput(
                f"cannot load the certificates for etcd ({files}): {error.strerror}; they must be "
                "PEM files with no passphrase that the pool's account can read on this host"
            ) from None
        return context


def write_tls_files(access: EtcdAccess, folder: str) -> TlsFiles:
    """Put this host's certificates where etcd and OpenSSL can load them."""
    assert access.certificate is not None
    folder = os.path.join(folder, "etcd-keys")
    os.makedirs(folder, 0o700, exist_ok=True)
    paths = [os.path.join(folder, f"{name}.pem") for name in TlsFiles._fields]
    texts = access.authority, access.certificate.public, access.certificate.private
    for path, text in zip(paths, texts, strict=True):
        write_atomically(path, text.encode(), sync=False)
    return TlsFiles(*paths)
