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
    """Wires two channels together. The sink paces the source, and has the last word.

    Memory is sent as its differences from an earlier image that both hosts hold, and a fault of
    that one looks like a fault of this one. So the source's copy is only called corrupt or
    missing after a try in which the image was sent whole.
    """

    def __init__(
        self,
        loop: Loop,
        links: RunnerLinks,
        order: CopyImage,
        cap_mib: int,
        tell: Callable[[ImageCopied], None],
    ) -> None:
        self._loop, self._links = loop, links
        self._order = order
        self._cap_mib = cap_mib
        self._tell = tell
        self._tries = 0
        self._done = False
        self._whole = False  # the source is not told which images the sink holds
        self._start()
        self._watch()

    def _start(self) -> None:
        order = self._order
        self._tries += 1
        self._moved = True
        self._has_base = False
        self._answers: FrameReader[BlockingMessage] = FrameReader(BlockingMessage)
        source, target = (self._links.reach(order.user, h) for h in (order.source, order.target))
        sink = ImageSink(order.image, self._cap_mib, order.sync)
        self._sink = LinkChannel(target, sink, self._answered, self._broke)
        self._source = LinkChannel(
            source, ImageSource(order.image), self._sink.send, self._source_closed
        )

    def _answered(self, data: bytes) -> None:
        self._moved = True
        try:
            answers = list(self._answers.feed(data))
        except Malformed as error:
            self._finish(str(error), "unknown")
            return
        if self._whole:
            data = b"".join(
                frame(ImagesHeld(()) if isinstance(a, ImagesHeld) else a) for a in answers
            )
        if data:
            self._source.send(data)
        for answer in answers:
            if isinstance(answer, ImagesHeld):
                self._has_base = bool(answer.ids) and not self._whole
            elif isinstance(answer, ImageStored):
                self._finish("", "unknown")
            elif isinstance(answer, Failed):
                self._failed(answer)
                return

    def _failed(self, failure: Failed) -> None:
        kind = classify(failure.kind, failure.reason)
        if kind in AGAINST_THE_COPY and self._has_base:
            self._whole = True
            self._start_again()
        else:
            self._finish(failure.reason, kind)

    def _source_closed(self, reason: str) -> None:
        """If the source said why it gives up, the sink repeats that, and ends the copy."""
        if reason:
            self._finish(reason, "link_broken")
        else:
            self._loop.call_later(2.0, partial(self._still_unanswered, self._tries))

    def _still_unanswered(self, tries: int) -> None:
        if tries == self._tries:
            self._broke("")

    def _broke(self, reason: str) -> None:
        if self._done:
            return
        if reason or self._tries >= _TRIES:
            self._finish(reason or "the transfer kept breaking off", "link_broken")
        else:  # an idle runner may have been leaving just then
            self._start_again()

    def _start_again(self) -> None:
        self._source.close()
        self._sink.close()
        self._start()

    def _watch(self) -> None:
        if self._moved:
            self._moved = False
            self._timer = self._loop.call_later(_STALLED_S, self._watch)
        else:
            self._finish("the transfer stalled; a disk may be hung", "link_broken")

    def _finish(self, problem: str, kind: FailureKind) -> None:
        if not self._done:
            self._done = True
            self._timer.cancel()
            self._source.close()
            self._sink.close()
            order = self._order
            self._tell(ImageCopied(order.image, order.source, order.target, problem, kind))
