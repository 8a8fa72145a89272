"""Every transition of a move and of an image, as two tables of the same form.

A row says that in one of these states, this event leads to that state. An event that has no row
for the present state changes nothing. `moves.fire` and `images.fire` are the only functions that
read the tables, and `moves.py` has the step that is taken on entering each stage.

The second table shows that saved work is dropped only on evidence against it: no row drops an
image for a full disk, a broken link or an unfit host.
"""

from collections.abc import Iterable
from typing import Literal, TypeVar

S = TypeVar("S")
E = TypeVar("E")


def _table(*rows: tuple[Iterable[S], E, S]) -> dict[tuple[S, E], S]:
    return {(state, event): then for states, event, then in rows for state in states}


Stage = Literal[
    "new",
    "connecting",  # a target is chosen, and its link opened
    "predumping",  # a first image of a big job is made while the job runs on
    "precopying",  # that image goes to the target, so that later only changed pages must
    "dumping",  # the image is made; unless the job is to stay, it is stopped from here on
    "copying",  # the image goes to the target
    "restoring",  # the target restores it, and keeps it stopped
    "backing up",  # the image of a job that stays gets a second copy
    "parking",  # the image of a job that is to wait in the queue gets a second copy
    "stopping",  # that job is ended on its host
    # A move is over once it enters one of these.
    "moved",  # the new attempt is recorded, the source killed and the target thawed
    "failed",  # the job goes on where it was, and its user is told why
    "declined",  # the job goes on where it was, and nothing is wrong with it
    "closed",  # nothing is left to do
]
MoveEvent = Literal[
    "asked to move",
    "asked to save",
    "target answered",
    "ready to predump",
    "ready to dump",
    "predumped",
    "predump declined",  # the job would rewrite most of that image while it is copied
    "dumped to move",
    "dumped to stay",
    "dumped to queue",
    "dump failed",
    "would cut connections",
    "job ran on",
    "image lost",
    "copy ended",
    "target restored",
    "target failed",
    "no target left",
    "source link broke",
    "interrupted",  # it took too long, or the launcher restarted
    "source ended",  # or it is being cancelled
]

_UNTIL_DUMPED: tuple[Stage, ...] = ("connecting", "predumping", "precopying", "dumping")
_UNDER_WAY: tuple[Stage, ...] = (
    *_UNTIL_DUMPED, "copying", "restoring", "backing up", "parking", "stopping",
)  # fmt: skip

# fmt: off
MOVES: dict[tuple[Stage, MoveEvent], Stage] = _table(
    # A move to another host.
    (["new"],                                 "asked to move",         "connecting"),
    (["connecting"],                          "ready to predump",      "predumping"),
    (["connecting"],                          "ready to dump",         "dumping"),
    (["predumping"],                          "predumped",             "precopying"),
    (["predumping"],                          "predump declined",      "dumping"),
    (["precopying"],                          "copy ended",            "dumping"),
    (["dumping"],                             "dumped to move",        "copying"),
    (["copying"],                             "copy ended",            "restoring"),
    (["restoring"],                           "target restored",       "moved"),
    # A checkpoint, and a job that leaves for the queue.
    (["new"],                                 "asked to save",         "dumping"),
    (["dumping"],                             "dumped to stay",        "backing up"),
    (["backing up"],                          "copy ended",            "closed"),
    (["dumping"],                             "dumped to queue",       "parking"),
    (["parking"],                             "copy ended",            "stopping"),
    # A stage that needs its target is entered again, which repeats its step or picks another host.
    (["connecting"],                          "target answered",       "connecting"),
    (["precopying"],                          "target answered",       "precopying"),
    (["copying"],                             "target answered",       "copying"),
    (["restoring"],                           "target answered",       "restoring"),
    (["connecting"],                          "target failed",         "connecting"),
    (["precopying"],                          "target failed",         "precopying"),
    (["copying", "restoring"],                "target failed",         "copying"),
    # The ways in which it ends early. Once it is dumped, a move needs no link to its source.
    (["connecting", "precopying", "copying"], "no target left",        "failed"),
    (["predumping", "dumping"],               "dump failed",           "failed"),
    (["predumping", "dumping"],               "would cut connections", "declined"),
    (["copying", "restoring"],                "job ran on",            "failed"),
    (["precopying"],                          "image lost",            "dumping"),
    (["copying", "backing up", "parking"],    "image lost",            "failed"),
    (_UNTIL_DUMPED,                           "source link broke",     "failed"),
    (["parking", "stopping"],                 "source link broke",     "closed"),
    (_UNDER_WAY,                              "interrupted",           "failed"),
    (_UNDER_WAY,                              "source ended",          "closed"),
)
# fmt: on

ImageState = Literal[
    "expected",  # a host said that it was going to sleep or shutting down, so it should hold one
    "in transit",  # it was made for a move and not synced, so a power cut may take it
    "unproven",  # it is either in transit or durable, and its report does not tell which
    "durable",  # it is known to be synced to a disk
    "dropped",
]
ImageEvent = Literal[
    "synced",
    "newer is durable",
    "newer was made",
    "crowded out",  # so many unproven ones have followed it that one of them must be durable
    "carried the job",  # it held only the last changes of a move that is now complete
    "host answered",
    "last copy is bad",  # every copy has been found corrupt or missing
    "files changed",
    "waiting costs more",  # its hosts have been away for longer than its work would take again
    "job went on without it",  # the job's logs have been rolled back to an earlier point
    "job is done with it",  # the job has ended, is retried, or has saved its own state
    "user discarded it",
]

_MADE: tuple[ImageState, ...] = ("in transit", "unproven", "durable")
_ANY: tuple[ImageState, ...] = ("expected", *_MADE)

# fmt: off
IMAGES: dict[tuple[ImageState, ImageEvent], ImageState] = _table(
    (_MADE,          "synced",                 "durable"),
    # Something newer is safe, or this one never was.
    (_MADE,          "newer is durable",       "dropped"),
    (["unproven"],   "crowded out",            "dropped"),
    (["in transit"], "newer was made",         "dropped"),
    (["in transit"], "carried the job",        "dropped"),
    (["expected"],   "host answered",          "dropped"),
    # There is evidence against it.
    (_MADE,          "last copy is bad",       "dropped"),
    (_MADE,          "files changed",          "dropped"),
    # The job does without it.
    (_ANY,           "waiting costs more",     "dropped"),
    (_ANY,           "job went on without it", "dropped"),
    (_ANY,           "job is done with it",    "dropped"),
    (_ANY,           "user discarded it",      "dropped"),
)
# fmt: on
