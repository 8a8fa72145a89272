"""The Spool service: a store, as the other end of a conversation."""

from msgspec.structs import replace

from maxrm.staging.scratch_folder import clear_scratch
from maxrm.staging.store import StagingStore
from maxrm.staging.transfer import read_files
from maxrm.staging.trees import select
from maxrm.wire import staging as wire
from maxrm.wire.conversation import Conversation
from maxrm.wire.streams import Stored


def serve_spool(talk: Conversation, state: str) -> None:
    """Answers for the store in a user's state folder, until the conversation breaks."""
    store = StagingStore(state)
    while True:
        match request := talk.hear(object):
            case wire.PutTree():
                store.tidy_if_short()
                with store.in_use():
                    accept_tree(talk, store, request)
            case wire.GetTree():
                tree = store.load(request.name)
                if tree and request.under is not None:
                    tree = replace(tree, entries=select(tree.entries, request.under))
                talk.say(wire.FoundTree(tree))
            case wire.Wanted():
                talk.pour(read_files(map(store.path_of, request.contents)))
            case wire.DropTrees():
                for name in request.names:
                    store.drop(name)
                store.tidy()
                talk.say(Stored())
            case wire.Tidy():
                if request.live is not None:
                    store.release(set(request.live))
                clear_scratch(state)
                store.tidy()
                talk.say(Stored())


def accept_tree(talk: Conversation, store: StagingStore, request: wire.PutTree) -> None:
    store.pull(talk, request.tree)
    store.save(request.name, request.tree)
    talk.say(Stored())
