"""What a helper does for each kind of channel."""

import os

from maxrm.wire import link
from maxrm.wire.conversation import Conversation
from maxrm.wire.ranges import read_range
from maxrm.wire.streams import Failed, ReadRange, Stored


def serve(talk: Conversation, service: link.Service, user_folder: str) -> None:
    match service:
        case link.Files():
            _read_files(talk)
        case link.ImageSource() | link.ImageSink():
            _copy_image(talk, service, user_folder)


def _read_files(talk: Conversation) -> None:
    while True:
        wanted: ReadRange = talk.hear(ReadRange)
        try:
            talk.say(read_range(wanted.path, wanted.offset, wanted.size))
        except OSError as error:
            talk.say(Failed(error.strerror or str(error), error.errno or 0))


def _copy_image(
    talk: Conversation, service: link.ImageSource | link.ImageSink, user_folder: str
) -> None:
    from maxrm.migrate.store import ImageStore

    store = ImageStore(os.path.join(user_folder, "images"))
    if isinstance(service, link.ImageSource):
        talk.pour(store.read(service.image.id))
        talk.hear(Stored)
    else:
        chunks = talk.drink()
        store.receive(service.image.id, chunks, cap_mib=service.cap_mib)
        for _ in chunks:  # the store had it already
            pass
        talk.say(Stored())
