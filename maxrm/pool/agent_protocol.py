"""The requests that a host's agent answers, over the stdin and stdout of an SSH command.

Older releases read and write these, so the names of the requests and of all fields are fixed.
"""

from typing import Any, TypeVar

from msgspec import Struct

from maxrm.model.errors import MaxrmError
from maxrm.model.pools.deployment import Deployment, JournalOrigin
from maxrm.model.pools.reports import Finding
from maxrm.pool.state.record import Record
from maxrm.pool.state.state_folders import JournalPresence, StoredPool
from maxrm.wire.error_encoding import decode_error, encode_error
from maxrm.wire.messages.joining import JoinRequest
from maxrm.wire.stored import refuse_newer
from maxrm.wire.transport.codec import decode, encode
from maxrm.wire.transport.frames import FrameReader, frame

T = TypeVar("T")

VERSION = 1
MARK = b"\0maxrm-agent\0"  # begins the reply; a shell's start-up files may print before it


class _AgentRequest(Struct, frozen=True, tag=True):
    pass


class Probe(_AgentRequest, frozen=True):
    """Answered by Probed. It changes nothing."""

    pool_id: str
    root: str | None
    port: int = 0  # the scheduler's, to see whether it is free
    origin: JournalOrigin = JournalOrigin()  # of the journal to look for


class Probed(Struct, frozen=True, kw_only=True):
    user: str
    python: str
    version: str
    os: str
    release: str
    cpus: int
    machine: str  # the same for two names of one host
    home: str  # the same for hosts that share the account's home
    folder: str  # the pool's state folder
    running: bool
    port_taken: bool
    host_keys: tuple[str, ...]  # only the `up` of release 0.1.0 reads these
    etcd: str | None  # the path of the etcd program
    last_words: str  # the last line of the scheduler's log
    holdings: JournalPresence = JournalPresence()
    pools: tuple[StoredPool, ...] = ()  # all that the account has under the state root


class FetchRecord(_AgentRequest, frozen=True):
    """Answered by the Record that a scheduler host keeps."""

    pool_id: str
    root: str | None


class HostBundle(Struct, frozen=True, kw_only=True):
    """What one host needs in order to run its services."""

    deployment: Deployment
    key_lines: tuple[str, ...] = ()  # for the account's authorized_keys
    record: Record | None = None  # for scheduler hosts only
    begins_journal: bool = False  # this host may begin the pool's journal, once


class HostChanges(Struct, frozen=True, kw_only=True):
    changes: tuple[str, ...] = ()  # what was added to the account, or removed from it
    warnings: tuple[str, ...] = ()
    other_users: tuple[str, ...] = ()  # after a stop: those who still have a runner on the host


class Start(_AgentRequest, frozen=True):
    """Answered by HostChanges, as are Stop and Authorize."""

    parcel: HostBundle  # the name is part of the protocol


class Stop(_AgentRequest, frozen=True):
    pool_id: str
    root: str | None
    keep_lines: bool = False  # other hosts read the same authorized_keys
    keep_record: bool = False  # the whole pool goes down, and may come up again


class Authorize(_AgentRequest, frozen=True):
    """Let the pool start jobs as this user."""

    pool_id: str
    root: str | None
    job_key: str
    pythons: tuple[str, ...]


class Plead(_AgentRequest, frozen=True):
    """Pass a JoinRequest to the scheduler of one pool, or with None to all that run here.

    Answered by a list of (the account that runs the scheduler, JoinReply).
    """

    pool_id: str | None
    plea: JoinRequest  # this name and the class's are part of the protocol


class Examine(_AgentRequest, frozen=True, kw_only=True):
    """Run the doctor's checks. Answered by Examined."""

    pool_id: str
    root: str | None
    own: bool  # the caller runs the pool's services
    account: str = ""  # the account that runs them, if the caller does not
    schedules: bool
    dedicated: bool
    shared: bool  # the pool has other hosts, and may have other users
    ports: tuple[tuple[str, int], ...]  # that this host must reach
    own_ports: tuple[int, ...]  # on which it may listen
    folder: str  # the caller's working folder
    folder_entries: tuple[str, ...]  # some of the names in it
    origin: JournalOrigin = JournalOrigin()  # of the journal to look for


class Examined(Struct, frozen=True, kw_only=True):
    findings: tuple[Finding, ...]
    version: str
    began_at: float  # by the host's clock
    ended_at: float
    closed: dict[str, str]  # each HOST:PORT that it cannot reach, and why
    listening: tuple[int, ...]  # of its own ports
    holdings: JournalPresence = JournalPresence()
    cpu_model: str = ""
    cpu_flags: tuple[str, ...] = ()


class AwaitPeer(_AgentRequest, frozen=True):
    """Listen for a few seconds, as for an image. Answered by whether anybody connected."""

    port: int


class ReachPeer(_AgentRequest, frozen=True):
    """Try for a few seconds to connect to another host. Answered by the problem, if any."""

    address: str
    port: int


class ListProcesses(_AgentRequest, frozen=True):
    """Answered by a list of HostProcess."""

    pool_id: str
    account: str  # who runs the pool
    jobs: dict[str, str]  # the user of each job that is there


class SignalProcesses(_AgentRequest, frozen=True):
    """Signal the caller's own processes. Answered by how many were still there."""

    started_at: dict[int, float]  # by pid
    signal: int


class TryCriu(_AgentRequest, frozen=True):
    """Save and restore a small job. Answered by CriuTrial."""


class CriuTrial(Struct, frozen=True, kw_only=True):
    arch: str
    release: tuple[int, ...]  # of a CRIU that works
    problem: str | None
    remedy: str = ""
    needs_criu: bool = False  # the host has none, or one that does not work


class PackCriu(_AgentRequest, frozen=True):
    """Answered by the files for InstallCriu."""


class InstallCriu(_AgentRequest, frozen=True):
    """Answered by the folder that then holds the files."""

    files: dict[str, bytes]


AgentRequest = (
    Probe
    | FetchRecord
    | Start
    | Stop
    | Authorize
    | Plead
    | Examine
    | AwaitPeer
    | ReachPeer
    | ListProcesses
    | SignalProcesses
    | TryCriu
    | PackCriu
    | InstallCriu
)


def encode_request(request: AgentRequest) -> bytes:
    return encode((VERSION, encode(request)))


def decode_request(data: bytes) -> AgentRequest:
    envelope: tuple[int, bytes] = decode(data, tuple[int, bytes])
    version, body = envelope
    refuse_newer("the request", version, VERSION)
    request: AgentRequest = decode(body, AgentRequest)
    return request


def encode_reply(value: object) -> bytes:
    """The bytes that carry a result, or a MaxrmError."""
    if isinstance(value, MaxrmError):
        return MARK + frame(encode_error(value, with_field=False))
    return MARK + frame(("", encode(value)))


def decode_reply(output: bytes, kind: type[T] | Any) -> T | None:
    """None if the output holds no whole reply. Raises the error that the reply carries."""
    rest = output.partition(MARK)[2]
    size = 4 + int.from_bytes(rest[:4], "big")
    reader: FrameReader[tuple[str, bytes]] = FrameReader(tuple[str, bytes])
    for error, body in reader.feed(rest[:size]):
        if error:
            raise decode_error(error, body)
        return decode(body, kind)
    return None
