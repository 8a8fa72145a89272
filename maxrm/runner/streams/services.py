"""What a helper does for each kind of channel. Each kind loads only the modules that it needs."""

import os
import socket
from contextlib import closing

from maxrm.wire.channels.blocking import BlockingChannel
from maxrm.wire.channels.log_ranges import read_range
from maxrm.wire.messages import link
from maxrm.wire.messages.streams import Failed, ReadRange


def serve(end: socket.socket, service: link.ChannelService, user_folder: str) -> None:
    if isinstance(service, link.Files):
        _read_files(BlockingChannel.on_socket(end), user_folder)
    elif isinstance(service, link.Spool):
        from maxrm.staging.spool import serve_spool

        serve_spool(BlockingChannel.on_socket(end), user_folder)
    elif isinstance(service, link.ImageSource | link.ImageSink):
        from maxrm.runner.streams import images
        from maxrm.wire.channels.direct import DirectChannel

        with closing(DirectChannel(end)) as channel:
            if isinstance(service, link.ImageSource):
                images.send_image(channel, service.image, user_folder)
            else:
                images.receive_image(channel, service, user_folder)


def _read_files(channel: BlockingChannel, user_folder: str) -> None:
    while True:
        wanted: ReadRange = channel.receive(ReadRange)
        try:
            channel.send(
                read_range(os.path.join(user_folder, wanted.path), wanted.offset, wanted.size)
            )
        except OSError as error:
            channel.send(Failed(error.strerror or str(error), error.errno or 0))
