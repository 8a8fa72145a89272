"""Copies an image from one of a user's runners to another."""

from collections.abc import Callable

from maxrm.launch.links import Link, Links
from maxrm.wire.codec import Malformed
from maxrm.wire.frames import FrameReader
from maxrm.wire.launcher import CopyImage, ImageCopied
from maxrm.wire.link import ChannelData, ImageSink, ImageSource, Service
from maxrm.wire.streams import Failed, Got, Stored


class _End:
    def __init__(
        self,
        link: Link,
        service: Service,
        received: Callable[[bytes], None],
        finish: Callable[[str], None],
    ) -> None:
        self.link = link
        self._received, self._finish = received, finish
        self.channel = link.open_channel(service, self)

    def send(self, data: bytes) -> None:
        self.link.send(ChannelData(self.channel, data))

    def received(self, data: bytes) -> None:
        self._received(data)

    def closed(self, reason: str) -> None:
        self._finish(reason or f"the transfer broke off on {self.link.host}")


class ImageCopy:
    """Wires two channels together. The sink paces the source, and has the last word."""

    def __init__(self, links: Links, order: CopyImage, tell: Callable[[ImageCopied], None]) -> None:
        self._order = order
        self._tell = tell
        self._done = False
        self._answers: FrameReader[Got | Stored | Failed] = FrameReader(Got | Stored | Failed)
        source, target = (links.reach(order.user, host) for host in (order.source, order.target))
        self._sink = _End(target, ImageSink(order.image), self._from_sink, self._finish)
        self._source = _End(source, ImageSource(order.image), self._sink.send, self._finish)

    def _from_sink(self, data: bytes) -> None:
        self._source.send(data)
        try:
            for answer in self._answers.feed(data):
                if not isinstance(answer, Got):
                    self._finish(answer.reason if isinstance(answer, Failed) else "")
        except Malformed as error:
            self._finish(str(error))

    def _finish(self, problem: str) -> None:
        if self._done:
            return
        self._done = True
        for end in (self._source, self._sink):
            end.link.close_channel(end.channel)
        order = self._order
        self._tell(ImageCopied(order.image, order.source, order.target, problem))
