"""Copies an image from one of a user's runners to another."""

from collections.abc import Callable
from functools import partial

from maxrm.launch.links import Links, Tap
from maxrm.wire.codec import Malformed
from maxrm.wire.frames import FrameReader
from maxrm.wire.launcher import CopyImage, ImageCopied
from maxrm.wire.link import ImageSink, ImageSource
from maxrm.wire.loop import Loop
from maxrm.wire.streams import Failed, ImageStored, Spoken

_STALLED_S = 300.0
_TRIES = 3


class ImageCopy:
    """Wires two channels together. The sink paces the source, and has the last word."""

    def __init__(
        self,
        loop: Loop,
        links: Links,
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
        self._start()
        self._watch()

    def _start(self) -> None:
        order = self._order
        self._tries += 1
        self._moved = True
        self._answers: FrameReader[Spoken] = FrameReader(Spoken)
        source, target = (self._links.reach(order.user, h) for h in (order.source, order.target))
        sink = ImageSink(order.image, self._cap_mib, order.sync)
        self._sink = Tap(target, sink, self._answered, self._broke)
        self._source = Tap(source, ImageSource(order.image), self._sink.send, self._source_closed)

    def _answered(self, data: bytes) -> None:
        self._moved = True
        self._source.send(data)
        try:
            for answer in self._answers.feed(data):
                if isinstance(answer, Failed | ImageStored):
                    self._finish(answer.reason if isinstance(answer, Failed) else "")
        except Malformed as error:
            self._finish(str(error))

    def _source_closed(self, reason: str) -> None:
        """If the source said why it gives up, the sink repeats that, and ends the copy."""
        if reason:
            self._finish(reason)
        else:
            self._loop.call_later(2.0, partial(self._still_unanswered, self._tries))

    def _still_unanswered(self, tries: int) -> None:
        if tries == self._tries:
            self._broke("")

    def _broke(self, reason: str) -> None:
        if self._done:
            return
        if reason or self._tries == _TRIES:
            self._finish(reason or "the transfer kept breaking off")
        else:  # an idle runner may have been leaving just then
            self._source.close()
            self._sink.close()
            self._start()

    def _watch(self) -> None:
        if self._moved:
            self._moved = False
            self._timer = self._loop.call_later(_STALLED_S, self._watch)
        else:
            self._finish("the transfer stalled; a disk may be hung")

    def _finish(self, problem: str) -> None:
        if not self._done:
            self._done = True
            self._timer.cancel()
            self._source.close()
            self._sink.close()
            order = self._order
            self._tell(ImageCopied(order.image, order.source, order.target, problem))
