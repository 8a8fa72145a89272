"""The spool service, which answers requests for a store over a channel."""

from msgspec.structs import replace

from maxrm.staging.scratch_folder import clear_scratch
from maxrm.staging.store import StagingStore
from maxrm.staging.transfer import read_files
from maxrm.staging.trees import select
from maxrm.wire.channels.blocking import BlockingChannel
from maxrm.wire.messages import staging as wire
from maxrm.wire.messages.streams import Stored


def serve_spool(channel: BlockingChannel, state: str) -> None:
    """Serve the store in a user's state folder, until the channel breaks."""
    store = StagingStore(state)
    while True:
        match request := channel.receive(object):
            case wire.PutTree():
                store.tidy_if_short()
                with store.in_use():
                    accept_tree(channel, store, request)
            case wire.GetTree():
                tree = store.load(request.name)
                if tree and request.under is not None:
                    tree = replace(tree, entries=select(tree.entries, request.under))
                channel.send(wire.FoundTree(tree))
            case wire.Wanted():
                channel.send_stream(read_files(map(store.path_of, request.contents)))
            case wire.DropTrees():
                for name in request.names:
                    store.drop(name)
                store.tidy()
                channel.send(Stored())
            case wire.Tidy():
                if request.live is not None:
                    store.release(set(request.live))
                clear_scratch(state)
                store.tidy()
                channel.send(Stored())


def accept_tree(channel: BlockingChannel, store: StagingStore, request: wire.PutTree) -> None:
    store.pull(channel, request.tree)
    store.save(request.name, request.tree)
    channel.send(Stored())
