"""The two ends of an image's copy, which `launch/image_copy.py` joins."""

import os
from contextlib import ExitStack

from maxrm.migrate.images.manifest import Part, copy_part
from maxrm.migrate.images.store import MIB, ImageStore
from maxrm.runner.layout import Layout
from maxrm.staging import names
from maxrm.staging.spool import accept_tree
from maxrm.staging.store import StagingStore
from maxrm.staging.transfer import put_tree
from maxrm.wire.channels.direct import DirectChannel
from maxrm.wire.messages.link import ImageSink
from maxrm.wire.messages.orders import Image
from maxrm.wire.messages.staging import FoundTree, PutTree
from maxrm.wire.messages.streams import (
    CopiesHeld,
    CopiesOffered,
    GoesDirect,
    ImageMade,
    ImagesHeld,
    ImageStored,
    PartsHeld,
)


def send_image(channel: DirectChannel, image: Image, user_folder: str) -> None:
    """A staged job's scratch folder goes before the manifest, so no image arrives without it."""
    images, held = ImageStore(Layout(user_folder).images), channel.receive(ImagesHeld)
    arrived: set[Part] = set()
    if held.direct:
        channel.connect(held.direct)
    if not image.id:
        channel.send_stream(images.read_while_dumping(image.job, held.ids, channel.has_message))
        channel.send(made := channel.receive(ImageMade))
        image, arrived = made.image, {Part(*part) for part in channel.receive(PartsHeld).parts}
    manifest = images.manifest(image.id)
    left_out = {part.name for part in manifest.parts if part in arrived}
    if held.takes_offer:
        copied = (file for file in manifest.frozen.files if file.copy)
        channel.send(CopiesOffered(tuple((file.path, file.size, file.crc or 0) for file in copied)))
        left_out.update(channel.receive(CopiesHeld).names)
    staged = os.path.isdir(os.path.join(user_folder, names.FOLDER))
    name = names.at_checkpoint(image.id)
    if staged and (tree := (store := StagingStore(user_folder)).load(name)):
        put_tree(channel, name, tree, store.path_of)
    else:
        channel.send(FoundTree(None))
    channel.send_stream(images.read(image.id, held.ids, left_out))
    channel.receive(ImageStored)


def receive_image(channel: DirectChannel, sink: ImageSink, user_folder: str) -> None:
    images, image, sync = ImageStore(Layout(user_folder).images), sink.image, sink.sync
    channel.send(ImagesHeld(images.of_job(image.job), True, channel.listen(sink.ports)))
    if isinstance(message := channel.receive(object), GoesDirect):
        channel.accept(message)
        message = channel.receive(object) if image.id else None
    channel.stop_listening()
    at_hand: dict[Part, str] = {}
    with ExitStack() as stack:
        if not image.id:
            size, chunks = int(image.size_mib * MIB), channel.receive_stream()
            at_hand = stack.enter_context(
                images.receive_while_dumping(chunks, size, sink.cap_mib, sync)
            )
            made = channel.receive(ImageMade)
            image, sync = made.image, made.sync
            channel.send(PartsHeld(tuple((part.name, part.size, part.crc) for part in at_hand)))
            message = channel.receive(object)
        if isinstance(message, CopiesOffered):
            offered = {copy_part(size, crc): path for path, size, crc in message.files}
            copies = stack.enter_context(images.local_copies(offered, sink.cap_mib))
            channel.send(CopiesHeld(tuple(part.name for part in copies)))
            at_hand |= copies
            message = channel.receive(object)
        if isinstance(message, PutTree):
            store = StagingStore(user_folder)
            stack.enter_context(store.in_use())
            accept_tree(channel, store, message)
        images.receive(image.id, channel.receive_stream(), sink.cap_mib, sync, at_hand)
    channel.send(ImageStored())
