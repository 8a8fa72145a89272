"""Manages one user's jobs on one cluster, as a runner does on a host.

All lasting state is in the records on the cluster, so a new adapter goes on where another stopped.
"""

import base64
import time
from collections.abc import Callable

from msgspec import Struct, convert, to_builtins

from maxrm.launch.clusters import records
from maxrm.launch.clusters.batch_system import BatchSystem, CommandOutput, ListedJob
from maxrm.launch.clusters.records import ClusterRecord, key_of, name_of
from maxrm.launch.clusters.session import LoginNodeSession, RemoteError, as_sent
from maxrm.model.pools.config import ClusterConfig
from maxrm.wire.channels.log_ranges import MAX_RANGE_BYTES
from maxrm.wire.messages import link, orders
from maxrm.wire.messages.orders import AttemptChanged, AttemptEnded, AttemptKey, Launch
from maxrm.wire.messages.streams import Failed, Range, ReadRange
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import boot_clock

_MIN_POLL_S, _MAX_POLL_S = 1.0, 30.0
_BUSY_S = 60.0
_IDLE_S = 120.0


class _Poll(Struct):
    records: dict[str, ClusterRecord]
    listings: dict[str, CommandOutput]  # by site


class ClusterAdapter:
    """Call `handle` with each message. Call `work` after them, and again within `pause_s`."""

    def __init__(
        self,
        session: LoginNodeSession,
        system: BatchSystem,
        cluster: ClusterConfig,
        account: str,
        send: Callable[[link.FromRunner], None],
    ) -> None:
        """`account` is the user's name on the cluster."""
        self._session, self._system, self._cluster, self._send = session, system, cluster, send
        self._account = account
        self._known: dict[AttemptKey, AttemptChanged | AttemptEnded] = {}  # those with records
        self._unsent: dict[AttemptKey, Launch] = {}
        self._stopping: set[AttemptKey] = set()
        self._sites = {""}  # those at which the records have jobs
        self._readers: dict[int, FrameReader[ReadRange]] = {}
        self._blocked_by = ""  # why nothing is submitted now
        self._submit_at = self._polled_at = 0.0
        self._active_at = time.monotonic()

    @property
    def idle(self) -> bool:
        busy = self._known or self._unsent or self._readers
        return not busy and time.monotonic() - self._active_at > _IDLE_S

    @property
    def pause_s(self) -> float:
        """Polls grow rarer while nothing is asked, to spare the cluster's controller."""
        now = time.monotonic()
        if self._unsent and now >= self._submit_at:
            return 0.0
        every_s = min(max((now - self._active_at) / 5, _MIN_POLL_S), _MAX_POLL_S)
        return max(self._polled_at + every_s - now, 0.0)

    def handle(self, message: link.ToRunner) -> None:
        match message:
            case link.Ordered():
                self._session.epoch = message.epoch
                self._handle_order(message.order)
            case link.Recount():
                self._send(self._roster())
            case link.OpenChannel(service=link.Files()):
                self._readers[message.channel] = FrameReader(ReadRange, 1024 * 1024)
            case link.OpenChannel():
                self._send(link.CloseChannel(message.channel, "a cluster runs only batch jobs"))
            case link.ChannelData() if message.channel in self._readers:
                self._serve_ranges(message.channel, message.data)
            case link.CloseChannel():
                self._readers.pop(message.channel, None)

    def work(self) -> None:
        """Submits one job at most, so that a cancel or a log need not wait for a whole array."""
        if self._unsent and time.monotonic() >= self._submit_at:
            self._submit(next(iter(self._unsent)))
        now = time.monotonic()
        if not self.pause_s and now - self._polled_at >= _MIN_POLL_S:
            self._poll()
            self._polled_at = time.monotonic()
            self._send(self._roster())

    def _handle_order(self, order: orders.Order) -> None:
        match order:
            case orders.StartAttempt() if (order.job, order.attempt) not in self._known:
                self._unsent[order.job, order.attempt] = order.launch
            case orders.StopAttempt():
                self._stop(order)
            case orders.ForgetAttempt():
                key = order.job, order.attempt
                if isinstance(self._known.get(key), AttemptEnded):
                    self._forget(key)

    def _stop(self, order: orders.StopAttempt) -> None:
        key = order.job, order.attempt
        if key not in self._known:
            outcome = order.outcome if self._unsent.pop(key, None) else "lost"
            self._send(AttemptEnded(*key, outcome))
        elif key not in self._stopping:
            self._stopping.add(key)
            self._active_at = time.monotonic()
            self._note(key, "stop", order.outcome)

    def _note(self, key: AttemptKey, what: str, value: object) -> None:
        try:
            self._session.call("note", name_of(key), what, value)
        except RemoteError:
            return  # a full home must not keep a job from being cancelled, or from ending

    def _forget(self, key: AttemptKey) -> None:
        self._session.call("forget", name_of(key))
        self._known.pop(key, None)
        self._stopping.discard(key)

    def _submit(self, key: AttemptKey) -> None:
        launch, name = self._unsent.pop(key), self._cluster.name
        submission = self._system.prepare_submission(launch, self._cluster)
        files = records.files_of(launch, submission, self._system)
        words = [as_sent(word) for word in submission.words]
        self._active_at, self._blocked_by = time.monotonic(), ""
        self._known[key] = AttemptChanged(*key, started=False, note=f"on its way to {name}")
        try:
            self._session.call("submit", name_of(key), files, words, as_sent(launch.folder))
        except RemoteError as error:
            # If it was submitted all the same it has a record, which the next poll finds.
            self._delay_submissions(f"cannot write in your home there: {error}")

    def _delay_submissions(self, reason: str) -> None:
        self._blocked_by, self._submit_at = reason, time.monotonic() + _BUSY_S

    def _poll(self) -> None:
        commands = {site: self._system.list_command(self._account, site) for site in self._sites}
        poll = convert(self._session.call("poll", commands), _Poll)
        by_site: dict[str, dict[AttemptKey, ClusterRecord]] = {"": {}}
        for name, record in poll.records.items():
            site = self._system.parse_submit_output(record.answer).site if record.answer else ""
            by_site.setdefault(site, {})[key_of(name)] = record
        self._sites = set(by_site)
        if not self._sites <= commands.keys():
            self._poll()
            return
        self._known = {}
        for site, found in by_site.items():
            self._update_site(site, found, poll.listings[site])

    def _update_site(
        self, site: str, found: dict[AttemptKey, ClusterRecord], output: CommandOutput
    ) -> None:
        try:
            if output.status:
                raise ValueError((output.err.strip() or "it failed").splitlines()[-1])
            listing = self._system.parse_listing(output.out)
        except ValueError as error:
            note = f"{self._system.title} on {site or self._cluster.name} does not answer: {error}"
            for key, record in found.items():
                self._known[key] = AttemptChanged(*key, record.claim is not None, note=note)
            return
        by_id = {job.id: job for job in listing}
        by_record = {tuple(job.script.split("/")[-3:-1]): job for job in listing}
        to_cancel = []
        for key, record in found.items():
            result = records.submit_result_of(record, None, self._system)
            listed = record.verdict or (
                by_id.get(result.text)
                if result.verdict == "taken"
                else by_record.get((self._session.folder, name_of(key)))
            )
            self._unsent.pop(key, None)
            self._update_attempt(key, record, listed)
            is_live = isinstance(self._known.get(key), AttemptChanged)
            if listed and is_live and (record.stop or key in self._stopping):
                to_cancel.append(listed.id)
        if to_cancel:
            self._session.call("run", self._system.cancel_command(to_cancel, site))

    def _update_attempt(
        self, key: AttemptKey, record: ClusterRecord, listed: ListedJob | None
    ) -> None:
        result = records.submit_result_of(record, listed, self._system)
        if result.verdict == "busy":
            # The roster then lacks it, so the scheduler gives its order again.
            self._forget(key)
            self._delay_submissions(result.text)
            return
        report = records.report_of(key, record, listed, self._system, self._cluster.name)
        self._known[key] = report
        if isinstance(report, AttemptEnded) and listed and not record.verdict:
            self._note(key, "verdict", to_builtins(listed))

    def _roster(self) -> orders.Roster:
        note = f"waits to be sent to {self._cluster.name}: {self._blocked_by}".rstrip(": ")
        live = [each for each in self._known.values() if isinstance(each, AttemptChanged)]
        live += [AttemptChanged(*key, started=False, note=note) for key in self._unsent]
        ended = [each for each in self._known.values() if isinstance(each, AttemptEnded)]
        return orders.Roster(boot_clock(), tuple(live), tuple(ended))

    def _serve_ranges(self, channel: int, data: bytes) -> None:
        try:
            asked = self._readers[channel].feed(data)
        except Malformed as error:
            del self._readers[channel]
            self._send(link.CloseChannel(channel, str(error)))
            return
        for wanted in asked:
            self._send(link.ChannelData(channel, frame(self._read(wanted))))

    def _read(self, wanted: ReadRange) -> Range | Failed:
        if "\0" in wanted.path or wanted.offset < 0:
            return Failed("that is not a range of a file")
        size = min(wanted.size, MAX_RANGE_BYTES)
        try:
            piece = self._session.call("read", as_sent(wanted.path), wanted.offset, size)
        except RemoteError as error:
            return Failed(str(error), error.errno)
        return Range(base64.b64decode(piece["data"]), int(piece["size"]))
