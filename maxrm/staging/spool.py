"""The Spool service: a store, as the other end of a conversation."""

from msgspec.structs import replace

from maxrm.staging.scratch_folder import clear_scratch
from maxrm.staging.store import StagingStore
from maxrm.staging.transfer import read_files
from maxrm.staging.trees import select
from maxrm.wire.channels.blocking import BlockingChannel
from maxrm.wire.messages import staging as wire
from maxrm.wire.messages.streams import Stored


def serve_spool(talk: BlockingChannel, state: str) -> None:
    """Answers for the store in a user's state folder, until the conversation breaks."""
    store = StagingStore(state)
    while True:
        match request := talk.receive(object):
            case wire.PutTree():
                store.tidy_if_short()
                with store.in_use():
                    accept_tree(talk, store, request)
            case wire.GetTree():
                tree = store.load(request.name)
                if tree and request.under is not None:
                    tree = replace(tree, entries=select(tree.entries, request.under))
                talk.send(wire.FoundTree(tree))
            case wire.Wanted():
                talk.send_stream(read_files(map(store.path_of, request.contents)))
            case wire.DropTrees():
                for name in request.names:
                    store.drop(name)
                store.tidy()
                talk.send(Stored())
            case wire.Tidy():
                if request.live is not None:
                    store.release(set(request.live))
                clear_scratch(state)
                store.tidy()
                talk.send(Stored())


def accept_tree(talk: BlockingChannel, store: StagingStore, request: wire.PutTree) -> None:
    store.pull(talk, request.tree)
    store.save(request.name, request.tree)
    talk.send(Stored())
