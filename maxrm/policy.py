"""The public names that a policy plug-in uses. See docs/placement.md."""

from maxrm.scheduler.core.hosts import BoolArray, FloatArray, HostTable
from maxrm.scheduler.core.policy import Demand, Policy
from maxrm.scheduler.policies.built_in import DEFAULT

__all__ = ["DEFAULT", "BoolArray", "Demand", "FloatArray", "HostTable", "Policy"]
