"""Has staged inputs deleted once no unfinished job needs them."""

from maxrm.scheduler.core.events import Ticked
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.jobs import Submission
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import Record
from maxrm.wire.messages.launcher import KeepSpools


class SpoolsToSweep(StatePart):
    users: set[str] = set()  # whose staged job has ended since their last sweep

    def submission_ended(self, submission: Submission) -> None:
        if submission.spec.spool:
            self.users.add(submission.user)


class SpoolsSwept(Record, frozen=True):
    def apply(self, state: State) -> None:
        state.part(SpoolsToSweep).users.clear()


def sweep_spools(core: LeaderState, _: Ticked) -> None:
    users = core.state.part(SpoolsToSweep).users
    if not users or not core.due("spools", 1.0):
        return
    for user in sorted(users):
        own = (each for each in core.state.submissions.values() if each.user == user)
        spools = {each.spec.spool for each in own if each.spec.spool}
        core.instructions.append(KeepSpools(user, tuple(sorted(spools))))
    core.record(SpoolsSwept())
