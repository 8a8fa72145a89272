"""The policies that come with maxrm."""

from maxrm.scheduler.core.placement.constraints import owner_expected
from maxrm.scheduler.core.placement.priorities import (
    SHARING,
    arrival,
    length,
    short_and_modest,
    shortness,
)
from maxrm.scheduler.core.placement.scoring import PREDICTIVE
from maxrm.scheduler.core.policy import Policy

DEFAULT = Policy(
    priorities=SHARING,
    terms=PREDICTIVE,
    constraints=(owner_expected,),
    backfill_priority=short_and_modest,
)

BUILT_IN = {
    "default": DEFAULT,
    "fcfs": Policy(priorities={arrival: 1}, terms=PREDICTIVE, backfill=False, steady=True),
    "sjf": Policy(priorities={shortness: 1}, terms=PREDICTIVE, backfill=False, steady=True),
    "ljf": Policy(priorities={length: 1}, terms=PREDICTIVE, backfill=False, steady=True),
    "easy": Policy(priorities={arrival: 1}, terms=PREDICTIVE, learns=False, steady=True),
}
