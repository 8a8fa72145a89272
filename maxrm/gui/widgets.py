"""Widgets for other Qt programs. These names, and what docs/gui.md says of them, are stable."""

from maxrm.gui.hosts.chart import LoadChart
from maxrm.gui.hosts.table import HostTable
from maxrm.gui.jobs.table import JobTable
from maxrm.gui.link import PoolLink
from maxrm.gui.submit.form import SubmitForm

__all__ = ["HostTable", "JobTable", "LoadChart", "PoolLink", "SubmitForm"]
