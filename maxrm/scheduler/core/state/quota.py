"""Counts the bytes that each user's unfinished jobs keep in the scheduler and in its journal.

An environment or a script counts once, however many of the user's jobs share it. A job's other
text, such as its command, its own variables and its lines, counts beyond a small allowance.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from maxrm.model.spec import JobSpec
from maxrm.scheduler.core.state.jobs import Submission
from maxrm.wire.transport.codec import encode

_FREE_TEXT_BYTES = 2_048


def text_bytes(spec: JobSpec, lines: Iterable[str | None]) -> int:
    """`spec` is as it is kept, without its environment, script, tasks and lines."""
    return max(len(encode(spec)) + sum(map(len, filter(None, lines))) - _FREE_TEXT_BYTES, 0)


class StoredBytes:
    """The totals by user. Text is measured only when asked for, so that a replay is no slower."""

    def __init__(self) -> None:
        self._totals: Counter[str] = Counter()
        self._blob_uses: Counter[tuple[str, str]] = Counter()  # by user and hash
        self._measured: dict[int, int] = {}  # by job number
        self._unmeasured: dict[str, dict[int, Submission]] = defaultdict(dict)

    def add(self, submission: Submission, blobs: Mapping[str, bytes]) -> None:
        self.measure_again(submission)
        for hash in filter(None, (submission.environment, submission.script)):
            if not self.has_blob(submission.user, hash):
                self._totals[submission.user] += len(blobs[hash])
            self._blob_uses[submission.user, hash] += 1

    def remove(self, submission: Submission, blobs: Mapping[str, bytes]) -> None:
        user = submission.user
        self._totals[user] -= self._measured.pop(submission.number, 0)
        self._unmeasured[user].pop(submission.number, None)
        for hash in filter(None, (submission.environment, submission.script)):
            self._blob_uses[user, hash] -= 1
            if not self._blob_uses[user, hash]:
                del self._blob_uses[user, hash]
                self._totals[user] -= len(blobs[hash])

    def measure_again(self, submission: Submission) -> None:
        """Call when a job is about to be edited."""
        self._totals[submission.user] -= self._measured.pop(submission.number, 0)
        self._unmeasured[submission.user][submission.number] = submission

    def has_blob(self, user: str, hash: str) -> bool:
        return (user, hash) in self._blob_uses

    def of(self, user: str) -> int:
        for number, submission in self._unmeasured.pop(user, {}).items():
            lines = (job.line for job in submission.jobs.values())
            self._measured[number] = text_bytes(submission.spec, lines)
            self._totals[user] += self._measured[number]
        return self._totals[user]
