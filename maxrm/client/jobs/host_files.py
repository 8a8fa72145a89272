"""Reads the user's files on the pool's hosts, through their runners."""

from contextlib import closing

from maxrm.client.jobs.launcher_channel import LauncherChannel
from maxrm.wire.channels.blocking import BlockingChannel
from maxrm.wire.channels.log_ranges import MAX_RANGE_BYTES
from maxrm.wire.messages.link import Files
from maxrm.wire.messages.streams import Range, ReadRange
from maxrm.wire.rpc.client import RpcClient


class HostFiles:
    """It keeps the channel to the last host open. A relative path starts in the state folder."""

    def __init__(self, connection: RpcClient) -> None:
        self._connection = connection
        self._channel: LauncherChannel | None = None
        self._messages: BlockingChannel | None = None
        self._host: str | None = None

    def read(self, host: str, wanted: ReadRange) -> Range:
        if not self._messages or host != self._host:
            self.close()
            self._channel, self._host = LauncherChannel(self._connection), host
            self._channel.dial(host, Files())
            self._messages = self._channel.conversation()
        self._messages.send(wanted)
        return self._messages.receive(Range)

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = self._messages = None


def read_file(connection: RpcClient, host: str, path: str) -> bytes:
    content = bytearray()
    with closing(HostFiles(connection)) as files:
        while True:
            piece = files.read(host, ReadRange(path, len(content), MAX_RANGE_BYTES))
            content += piece.data
            if not piece.data or len(content) >= piece.file_size:
                return bytes(content)
