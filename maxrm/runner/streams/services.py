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


def serve(talk: BlockingChannel, service: link.ChannelService, user_folder: str) -> None:
    match service:
        case link.Files():
            _read_files(talk, user_folder)
        case link.Spool():
            serve_spool(talk, user_folder)
        case link.ImageSource():
            _send_image(talk, service.image.id, user_folder)
        case link.ImageSink():
            _receive_image(talk, service, user_folder)


def _read_files(talk: BlockingChannel, user_folder: str) -> None:
    while True:
        wanted: ReadRange = talk.receive(ReadRange)
        try:
            talk.send(
                read_range(os.path.join(user_folder, wanted.path), wanted.offset, wanted.size)
            )
        except OSError as error:
            talk.send(Failed(error.strerror or str(error), error.errno or 0))


def _send_image(talk: BlockingChannel, image: str, user_folder: str) -> None:
    """A staged job's scratch folder goes first, so that an image is never without it."""
    images, held = ImageStore(Layout(user_folder).images), talk.receive(ImagesHeld)
    left_out: tuple[str, ...] = ()
    if held.takes_offer:
        copied = (file for file in images.manifest(image).frozen.files if file.copy)
        talk.send(CopiesOffered(tuple((file.path, file.size, file.crc or 0) for file in copied)))
        left_out = talk.receive(CopiesHeld).names
    staged = os.path.isdir(os.path.join(user_folder, names.FOLDER))
    name = names.at_checkpoint(image)
    if staged and (tree := (store := StagingStore(user_folder)).load(name)):
        put_tree(talk, name, tree, store.path_of)
    else:
        talk.send(FoundTree(None))
    talk.send_stream(images.read(image, held.ids, left_out))
    talk.receive(ImageStored)


def _receive_image(talk: BlockingChannel, sink: link.ImageSink, user_folder: str) -> None:
    images = ImageStore(Layout(user_folder).images)
    talk.send(ImagesHeld(images.of_job(sink.image.job), takes_offer=True))
    at_hand = {}
    with ExitStack() as stack:
        if isinstance(message := talk.receive(object), CopiesOffered):
            offered = {copy_part(size, crc): path for path, size, crc in message.files}
            at_hand = stack.enter_context(images.copies_at_hand(offered, sink.cap_mib))
            talk.send(CopiesHeld(tuple(at_hand)))
            message = talk.receive(object)
        if isinstance(message, PutTree):
            store = StagingStore(user_folder)
            stack.enter_context(store.in_use())
            accept_tree(talk, store, message)
        images.receive(sink.image.id, talk.receive_stream(), sink.cap_mib, sink.sync, at_hand)
    talk.send(ImageStored())
