"""What the views that start or change a pool ask before that, and tell after it."""

from functools import partial

from PySide6.QtWidgets import QWidget

from maxrm.gui.kit import wording
from maxrm.gui.kit.controls import confirm
from maxrm.gui.kit.workers import Workers
from maxrm.model.pools.reports import PoolReport

_MOST_REMARKS = 4


def ask_to_trust(workers: Workers, view: QWidget, fingerprints: dict[str, str]) -> bool:
    """For a worker: whether the user trusts the SSH keys of these hosts."""
    lines = "\n".join(f"{host}  {key}" for host, key in fingerprints.items())
    question = f"Trust the SSH keys of {wording.counted(len(fingerprints), 'new host')}?"
    return workers.ask(partial(confirm, view, question, lines, "Trust them"))


def remarks_of(report: PoolReport) -> list[str]:
    """The first few, with failures first."""
    remarks = (*report.failures, *report.warnings, *report.facts)[:_MOST_REMARKS]
    lines = (f"{wording.few(r.hosts)}: {r.text}" if r.hosts else r.text for r in remarks)
    return list(map(wording.sentence, lines))
