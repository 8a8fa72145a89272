"""What a helper does for each kind of channel."""

import os
from contextlib import ExitStack

from maxrm.migrate.images.manifest import copy_part
from maxrm.migrate.images.store import ImageStore
from maxrm.runner.layout import Layout
from maxrm.staging import names
from maxrm.staging.spool import accept_tree, serve_spool
from maxrm.staging.store import StagingStore
from maxrm.staging.transfer import put_tree
from maxrm.wire.channels.blocking import BlockingChannel
from maxrm.wire.channels.log_ranges import read_range
from maxrm.wire.messages import link
from maxrm.wire.messages.staging import FoundTree, PutTree
from maxrm.wire.messages.streams import (
    CopiesHeld,
    CopiesOffered,
    Failed,
    ImagesHeld,
    ImageStored,
    ReadRange,
)


def serve(channel: BlockingChannel, service: link.ChannelService, user_folder: str) -> None:
    match service:
        case link.Files():
            _read_files(channel, user_folder)
        case link.Spool():
            serve_spool(channel, user_folder)
        case link.ImageSource():
            _send_image(channel, service.image.id, user_folder)
        case link.ImageSink():
            _receive_image(channel, service, user_folder)


def _read_files(channel: BlockingChannel, user_folder: str) -> None:
    while True:
        wanted: ReadRange = channel.receive(ReadRange)
        try:
            channel.send(
                read_range(os.path.join(user_folder, wanted.path), wanted.offset, wanted.size)
            )
        except OSError as error:
            channel.send(Failed(error.strerror or str(error), error.errno or 0))


def _send_image(channel: BlockingChannel, image: str, user_folder: str) -> None:
    """Send an image. A staged job's scratch folder goes first, so no image arrives without it."""
    images, held = ImageStore(Layout(user_folder).images), channel.receive(ImagesHeld)
    left_out: tuple[str, ...] = ()
    if held.takes_offer:
        copied = (file for file in images.manifest(image).frozen.files if file.copy)
        channel.send(CopiesOffered(tuple((file.path, file.size, file.crc or 0) for file in copied)))
        left_out = channel.receive(CopiesHeld).names
    staged = os.path.isdir(os.path.join(user_folder, names.FOLDER))
    name = names.at_checkpoint(image)
    if staged and (tree := (store := StagingStore(user_folder)).load(name)):
        put_tree(channel, name, tree, store.path_of)
    else:
        channel.send(FoundTree(None))
    channel.send_stream(images.read(image, held.ids, left_out))
    channel.receive(ImageStored)


def _receive_image(channel: BlockingChannel, sink: link.ImageSink, user_folder: str) -> None:
    images = ImageStore(Layout(user_folder).images)
    channel.send(ImagesHeld(images.of_job(sink.image.job), takes_offer=True))
    local_copies = {}
    with ExitStack() as stack:
        if isinstance(message := channel.receive(object), CopiesOffered):
            offered = {copy_part(size, crc): path for path, size, crc in message.files}
            local_copies = stack.enter_context(images.local_copies(offered, sink.cap_mib))
            channel.send(CopiesHeld(tuple(local_copies)))
            message = channel.receive(object)
        if isinstance(message, PutTree):
            store = StagingStore(user_folder)
            stack.enter_context(store.in_use())
            accept_tree(channel, store, message)
        images.receive(
            sink.image.id, channel.receive_stream(), sink.cap_mib, sink.sync, local_copies
        )
    channel.send(ImageStored())
