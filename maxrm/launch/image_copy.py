"""Copies an image from one of a user's runners to another."""

from collections.abc import Callable
from functools import partial

from maxrm.launch.links import LinkChannel, RunnerLinks
from maxrm.model.failures import AGAINST_THE_COPY, FailureKind, classify
from maxrm.wire.messages.launcher import CopyImage, ImageCopied
from maxrm.wire.messages.link import ImageSink, ImageSource
from maxrm.wire.messages.streams import BlockingMessage, Failed, ImagesHeld, ImageStored
from maxrm.wire.transport.codec import Malformed
from maxrm.wire.transport.frames import FrameReader, frame
from maxrm.wire.transport.loop import Loop

_STALLED_S = 300.0
_TRIES = 3


class ImageCopy:
    """Joins a channel of the source to a channel of the target, which is the sink.

    The sink sets the pace, and its answer decides whether the copy succeeded. Memory is sent as its
    differences from an earlier image that both hosts hold, so damage to that image looks like
    damage to this one. The source's copy is therefore called corrupt or missing only after a try in
    which the image was sent whole.
    """

    def __init__(
        self,
        loop: Loop,
        links: RunnerLinks,
        order: CopyImage,
        cap_mib: int,
        report: Callable[[ImageCopied], None],
    ) -> None:
        self._loop, self._links = loop, links
        self._order = order
        self._cap_mib = cap_mib
        self._report = report
        self._tries = 0
        self._done = False
        self._send_whole = False  # if set, the source is not told which images the sink holds
        self._start()
        self._check_progress()

    def _start(self) -> None:
        order = self._order
        self._tries += 1
        self._progressed = True
        self._has_base = False
        self._answers: FrameReader[BlockingMessage] = FrameReader(BlockingMessage)
        source, target = (
            self._links.get_or_open(order.user, h) for h in (order.source, order.target)
        )
        sink = ImageSink(order.image, self._cap_mib, order.sync)
        self._sink = LinkChannel(target, sink, self._from_sink, self._channel_broke)
        self._source = LinkChannel(
            source, ImageSource(order.image), self._sink.send, self._source_closed
        )

    def _from_sink(self, data: bytes) -> None:
        self._progressed = True
        try:
            answers = list(self._answers.feed(data))
        except Malformed as error:
            self._finish(str(error), "unknown")
            return
        if self._send_whole:
            data = b"".join(
                frame(ImagesHeld(()) if isinstance(a, ImagesHeld) else a) for a in answers
            )
        if data:
            self._source.send(data)
        for answer in answers:
            if isinstance(answer, ImagesHeld):
                self._has_base = bool(answer.ids) and not self._send_whole
            elif isinstance(answer, ImageStored):
                self._finish("", "unknown")
            elif isinstance(answer, Failed):
                self._failed(answer)
                return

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
            self._loop.call_later(2.0, partial(self._sink_timed_out, self._tries))

    def _sink_timed_out(self, tries: int) -> None:
        if tries == self._tries:
            self._channel_broke("")

    def _channel_broke(self, reason: str) -> None:
        if self._done:
            return
        if reason or self._tries >= _TRIES:
            self._finish(reason or "the transfer kept breaking off", "link_broken")
        else:  # an idle runner may have been exiting just then
            self._start_again()

    def _start_again(self) -> None:
        self._source.close()
        self._sink.close()
        self._start()

    def _check_progress(self) -> None:
        if self._progressed:
            self._progressed = False
            self._timer = self._loop.call_later(_STALLED_S, self._check_progress)
        else:
            self._finish("the transfer stalled; a disk may be hung", "link_broken")

    def _finish(self, problem: str, kind: FailureKind) -> None:
        if not self._done:
            self._done = True
            self._timer.cancel()
            self._source.close()
            self._sink.close()
            order = self._order
            self._report(ImageCopied(order.image, order.source, order.target, problem, kind))
