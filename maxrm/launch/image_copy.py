"""Copies images from one of a user's runners to another."""

import logging
import time
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from maxrm.launch.links import LinkChannel, RunnerLinks
from maxrm.model.failures import AGAINST_THE_COPY, FailureKind, classify
from maxrm.model.pools.deployment import IMAGE_PORTS, Deployment
from maxrm.wire.messages.launcher import CopyImage, ImageCopied, Reported
from maxrm.wire.messages.link import ImageSink, ImageSource
from maxrm.wire.messages.orders import AttemptEnded, Checkpointed, CheckpointFailed
from maxrm.wire.messages.streams import (
    BlockingMessage,
    Failed,
    GoesDirect,
    ImageMade,
    ImagesHeld,
    ImageStored,
    Progressed,
)
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import Loop

log = logging.getLogger(__name__)

_STALLED_S = 300.0
_TRIES = 3
_RELAYED_FOR_S = 600.0  # after a direct connection between two hosts has failed
_ORDER_S = 3.0  # from the end of a dump until the scheduler orders its copy


class ImageCopies:
    """Starts the copies, and remembers which hosts cannot reach each other."""

    def __init__(
        self,
        loop: Loop,
        links: RunnerLinks,
        deployment: Callable[[], Deployment],
        report: Callable[[ImageCopied], None],
    ) -> None:
        self.loop, self.links, self.deployment, self.report = loop, links, deployment, report
        self._expected: dict[tuple[str, str], _ImageCopy] = {}  # by user and job
        self._relayed_until: dict[tuple[str, str], float] = {}  # by source and target

    def expect(self, copy: CopyImage) -> None:
        """Begin to send the memory of an image that is yet to be made, if that can go direct."""
        if earlier := self._expected.pop((copy.user, copy.image.job), None):
            earlier.drop_unless_ordered()
        if self.may_go_direct(copy):
            self._expected[copy.user, copy.image.job] = _ImageCopy(self, copy)

    def copy(self, order: CopyImage) -> None:
        begun = self._expected.get((order.user, order.image.job))
        if not (begun and begun.take(order)):
            _ImageCopy(self, order)

    def note(self, event: Reported) -> None:
        """End a copy that began with a dump, if no order follows the end of that dump."""
        if isinstance(event.report, Checkpointed | CheckpointFailed | AttemptEnded):
            key = event.user, event.report.job
            if begun := self._expected.get(key):
                self.loop.call_later(_ORDER_S, partial(self._forget, key, begun))

    def may_go_direct(self, copy: CopyImage) -> bool:
        return time.monotonic() >= self._relayed_until.get((copy.source, copy.target), 0.0)

    def relay_for_a_while(self, copy: CopyImage) -> None:
        log.info("images from %s to %s are relayed; see 'maxrm doctor'", copy.source, copy.target)
        now = time.monotonic()
        self._relayed_until = {pair: at for pair, at in self._relayed_until.items() if at > now}
        self._relayed_until[copy.source, copy.target] = now + _RELAYED_FOR_S

    def _forget(self, key: tuple[str, str], begun: "_ImageCopy") -> None:
        begun.drop_unless_ordered()
        if self._expected.get(key) is begun:
            del self._expected[key]


class _ImageCopy:
    """Joins a channel of the source to a channel of the target, which is the sink.

    The channels carry the image too, unless the source can connect to the sink. The sink's answer
    decides whether the copy succeeded. Memory is sent as its differences from an earlier image that
    both hosts hold, so damage to that image looks like damage to this one. The source's copy is
    therefore called corrupt or missing only after a try in which the image was sent whole.

    A try that begins before the image exists only saves time. If anything goes wrong with it, an
    ordinary one follows, or nothing at all if the copy has not been ordered.
    """

    def __init__(self, copies: ImageCopies, order: CopyImage) -> None:
        self._copies, self._order = copies, order
        self._tries = 0
        self._done = False
        self._send_whole = False  # if set, the source is not told which images the sink holds
        self._must_relay = False
        self._start()
        self._check_progress()

    def take(self, order: CopyImage) -> bool:
        """Carry out this order, if it is the one that was expected."""
        expected = self._order
        is_same = (order.source, order.target) == (expected.source, expected.target)
        if self._done or expected.image.id or not is_same:
            return False
        self._order = order
        self._name_image()
        return True

    def drop_unless_ordered(self) -> None:
        if not self._order.image.id:
            self._finish("", "unknown")

    def _start(self) -> None:
        order, copies = self._order, self._copies
        self._tries += 1
        self._progressed = True
        self._is_early, self._is_direct, self._has_base = not order.image.id, False, False
        self._answers: FrameReader[BlockingMessage] = FrameReader(BlockingMessage)
        source, target = (
            copies.links.get_or_open(order.user, h) for h in (order.source, order.target)
        )
        deployment = copies.deployment()
        may_listen = copies.may_go_direct(order) and not self._must_relay
        ports = tuple(deployment.address.port + offset for offset in IMAGE_PORTS if may_listen)
        sink = ImageSink(order.image, deployment.config.image_cap_mib, order.sync, ports)
        self._sink = LinkChannel(target, sink, self._from_sink, self._channel_broke)
        self._source = LinkChannel(
            source, ImageSource(order.image), self._sink.send, self._source_closed
        )

    def _name_image(self) -> None:
        if self._is_early and self._is_direct and self._order.image.id:
            self._source.send(frame(ImageMade(self._order.image, self._order.sync)))

    def _from_sink(self, data: bytes) -> None:
        self._progressed, tries = True, self._tries
        try:
            answers = self._answers.feed(data)
        except Malformed as error:
            self._finish(str(error), "unknown")
            return
        for answer in answers:
            if not self._done and tries == self._tries:
                self._handle(answer)

    def _handle(self, answer: BlockingMessage) -> None:
        match answer:
            case ImagesHeld(ids, _, offer) if offer or not self._is_early:
                self._has_base = bool(ids) and not self._send_whole
                offer = offer and replace(offer, address=self._address_of_target())
                self._source.send(frame(replace(answer, ids=ids * self._has_base, direct=offer)))
            case GoesDirect(is_direct):
                self._is_direct = is_direct
                if not is_direct:
                    self._copies.relay_for_a_while(self._order)
                if self._is_early and not is_direct:
                    self._start_again()
                    return
                self._source.send(frame(answer))
                self._name_image()
            case ImagesHeld() | Failed() if self._is_early:
                self._start_again()
            case Failed():
                self._failed(answer)
            case ImageStored():
                self._source.send(frame(answer))
                self._finish("", "unknown")
            case Progressed():
                pass
            case _:
                self._source.send(frame(answer))

    def _address_of_target(self) -> str:
        transport, target = self._sink.link.transport, self._order.target
        own = self._copies.deployment().address.schedulers.get(target, target)
        return (transport and transport.address) or own

    def _failed(self, failure: Failed) -> None:
        kind = classify(failure.kind, failure.reason)
        if kind in AGAINST_THE_COPY and self._has_base:
            self._send_whole = True
            self._start_again()
        else:
            self._finish(failure.reason, kind)

    def _source_closed(self, reason: str) -> None:
        """If the source sent an error before it closed, the sink returns it and ends the copy."""
        if reason:
            self._finish(reason, "link_broken")
        else:
            self._copies.loop.call_later(2.0, partial(self._sink_timed_out, self._tries))

    def _sink_timed_out(self, tries: int) -> None:
        if tries == self._tries:
            self._channel_broke("")

    def _channel_broke(self, reason: str) -> None:
        if self._done:
            return
        if reason or self._tries >= _TRIES:
            self._finish(reason or "the transfer kept breaking off", "link_broken")
        else:  # an idle runner may have been exiting just then, or the direct connection broke
            self._must_relay |= self._is_direct
            self._start_again()

    def _start_again(self) -> None:
        self.drop_unless_ordered()
        if not self._done:
            self._source.close()
            self._sink.close()
            self._start()

    def _check_progress(self) -> None:
        if self._progressed:
            self._progressed = False
            self._timer = self._copies.loop.call_later(_STALLED_S, self._check_progress)
        else:
            self._finish("the transfer stalled; a disk may be hung", "link_broken")

    def _finish(self, problem: str, kind: FailureKind) -> None:
        if not self._done:
            self._done = True
            self._timer.cancel()
            self._source.close()
            self._sink.close()
            if (order := self._order).image.id:
                self._copies.report(
                    ImageCopied(order.image, order.source, order.target, problem, kind)
                )
