"""The policies that come with maxrm."""

from maxrm.scheduler.core.policy import Policy
from maxrm.scheduler.core.priorities import SHARING, arrival, first_or_short, length, shortness
from maxrm.scheduler.core.terms import PREDICTIVE

DEFAULT = Policy(priorities=SHARING, terms=PREDICTIVE, backfill_priority=first_or_short)

BUILT_IN = {
    "default": DEFAULT,
    "fcfs": Policy(priorities={arrival: 1}, terms=PREDICTIVE, backfill=False),
    "sjf": Policy(priorities={shortness: 1}, terms=PREDICTIVE, backfill=False),
    "ljf": Policy(priorities={length: 1}, terms=PREDICTIVE, backfill=False),
    "easy": Policy(priorities={arrival: 1}, terms=PREDICTIVE, learns=False),
}
