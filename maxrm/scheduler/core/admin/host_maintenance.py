"""Drains, resumes and reboots hosts, and audits admins' logins to them."""

from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, Refused, Unavailable
from maxrm.scheduler.core.admin.audit import audit
from maxrm.scheduler.core.events import Asked, Ticked
from maxrm.scheduler.core.execution import host_health
from maxrm.scheduler.core.hosts import Host
from maxrm.scheduler.core.permissions import check_admin
from maxrm.scheduler.core.placement.refusals import find_host
from maxrm.scheduler.core.state.durable import State, StatePart
from maxrm.scheduler.core.state.leader import LeaderState
from maxrm.scheduler.core.state.records import HostDrained, Record
from maxrm.wire.rpc.admin import DrainHosts, HostAccess, RebootHost, ResumeHosts, VisitHost

_MOST_REASON_CHARACTERS = 200
_BOOT_TIME_NOISE_S = 5.0


class Reboot(Struct, frozen=True, omit_defaults=True):
    stays_drained: bool  # it was drained before
    booted_at: float | None = None  # the host's former boot, once the command may have run
    went_down: bool = False


class Reboots(StatePart):
    restorable: ClassVar[bool] = False

    by_host: dict[str, Reboot] = {}


class RebootChanged(Record, frozen=True):
    host: str
    reboot: Reboot | None

    def apply(self, state: State) -> None:
        by_host = state.part(Reboots).by_host
        if self.reboot is None:
            by_host.pop(self.host, None)
        else:
            by_host[self.host] = self.reboot


def _set_drained(core: LeaderState, host: Host, reason: str | None) -> None:
    core.record(HostDrained(host.name, reason))
    host.drained, core.dirty = reason, True
    core.hosts.refresh(host)
    core.changed_hosts.add(host.name)


def _named_hosts(core: LeaderState, user: str, names: tuple[str, ...]) -> list[Host]:
    check_admin(core, user)
    if not names:
        raise InvalidInput("name a host; 'maxrm hosts' lists them")
    return list(dict.fromkeys(find_host(core.hosts, name) for name in dict.fromkeys(names)))


def drain(core: LeaderState, asked: Asked[DrainHosts]) -> None:
    hosts, reason = _named_hosts(core, asked.user, asked.request.hosts), asked.request.reason
    if len(reason) > _MOST_REASON_CHARACTERS:
        raise InvalidInput(f"the reason may have {_MOST_REASON_CHARACTERS} characters")
    for host in hosts:
        _set_drained(core, host, reason or f"drained by {asked.user}")
        if reboot := core.state.part(Reboots).by_host.get(host.name):
            core.record(RebootChanged(host.name, replace(reboot, stays_drained=True)))
    audit(core, asked.user, "drain", " ".join(host.name for host in hosts), reason)


def resume(core: LeaderState, asked: Asked[ResumeHosts]) -> None:
    """Resume hosts. This also reinstates a host that was set aside, and cancels a reboot."""
    hosts = _named_hosts(core, asked.user, asked.request.hosts)
    for host in hosts:
        _set_drained(core, host, None)
        host.failure_count = 0
        host_health.reinstate(core, host)
        if host.name in core.state.part(Reboots).by_host:
            core.record(RebootChanged(host.name, None))
    audit(core, asked.user, "resume", " ".join(host.name for host in hosts))


def _host_way(core: LeaderState, host: Host) -> HostAccess:
    command = core.config.reboot_command
    return HostAccess(
        host=host.name, address=host.config.ip, reboot_command=command, jobs=host.jobs
    )


def visit(core: LeaderState, asked: Asked[VisitHost]) -> HostAccess:
    request = asked.request
    (host,) = _named_hosts(core, asked.user, (request.host,))
    audit(core, asked.user, request.action, host.name, request.detail)
    return _host_way(core, host)


def reboot_host(core: LeaderState, asked: Asked[RebootHost]) -> HostAccess:
    request, user = asked.request, asked.user
    (host,) = _named_hosts(core, user, (request.host,))
    reboot = core.state.part(Reboots).by_host.get(host.name)
    if request.step == "abort":
        if reboot:
            _end_reboot(core, host, reboot)
        audit(core, user, "abort reboot", host.name, request.detail)
        return _host_way(core, host)
    if not request.force:
        _check_owner_is_away(host)
    if request.step == "drain":
        stays_drained = reboot.stays_drained if reboot else host.drained is not None
        core.record(RebootChanged(host.name, Reboot(stays_drained)))
        if not stays_drained:
            _set_drained(core, host, f"{user} is rebooting it")
        audit(core, user, "drain", host.name, "for a reboot")
    elif reboot is None:
        raise Refused(f"{host.name} was resumed meanwhile, so it is not rebooted")
    elif request.force or not host.jobs:
        core.record(RebootChanged(host.name, replace(reboot, booted_at=host.facts.booted_at)))
        forced = f"; forced, jobs there: {host.jobs}" if request.force else ""
        audit(core, user, "reboot", host.name, " ".join(core.config.reboot_command) + forced)
    return _host_way(core, host)


def _check_owner_is_away(host: Host) -> None:
    if host.sample.owner in ("present", "claimed"):
        raise Refused(f"the owner of {host.name} is using it; try later, or pass --force")
    if host.sample.owner != "absent" and not host.config.dedicated:
        raise Unavailable(
            f"whether the owner of {host.name} is using it is not known; try later, or pass --force"
        )


def _end_reboot(core: LeaderState, host: Host, reboot: Reboot) -> None:
    core.record(RebootChanged(host.name, None))
    if not reboot.stays_drained:
        _set_drained(core, host, None)


def finish_reboots(core: LeaderState, _: Ticked) -> None:
    """Resume hosts that are back from a reboot.

    A scheduler that was itself rebooted has not seen the host go down, so it compares boot times.
    """
    for name, reboot in list(core.state.part(Reboots).by_host.items()):
        host = core.hosts.by_name.get(name)
        if host is None or reboot.booted_at is None or not host.heard:
            continue
        if not host.up:
            if not reboot.went_down:
                core.record(RebootChanged(name, replace(reboot, went_down=True)))
        elif reboot.went_down or abs(host.facts.booted_at - reboot.booted_at) > _BOOT_TIME_NOISE_S:
            _end_reboot(core, host, reboot)
            core.log(f"{name} is back from its reboot")
