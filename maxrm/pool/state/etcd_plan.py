"""Decides where a pool's etcd runs, and describes which failures the pool then survives."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from maxrm.model.errors import Refused
from maxrm.model.pools.config import PoolConfig
from maxrm.model.pools.etcd import Certificate, EtcdAccess

_MEMBERS = 3
_INSTALL = "install etcd (Debian: etcd-server; any etcd on the account's PATH will do)"
_MOVE = "run 'maxrm admin backup', start the pool under a new name, and 'maxrm admin restore' there"


class EtcdPlan(Struct, frozen=True, kw_only=True):
    """Once a pool has an etcd it always keeps one, since its journal is there."""

    shared: EtcdAccess
    port: int
    endpoints: tuple[str, ...] = ()  # of the site's own etcd
    authority: Certificate | None = None
    certificates: dict[str, Certificate] = {}  # by host
    programs: dict[str, str] = {}  # by member

    def access_for(self, host: str) -> EtcdAccess | None:
        if self.authority is None:
            return self.shared
        if host not in self.certificates:
            return None
        program = self.programs.get(host, self.shared.program)
        return replace(self.shared, certificate=self.certificates[host], program=program)


class EtcdArrangement(Struct, frozen=True):
    config: PoolConfig  # with the schedulers that will really run
    plan: EtcdPlan | None
    notes: tuple[str, ...] = ()


def arrange(
    config: PoolConfig,
    *,
    before: EtcdPlan | None,
    led_by: str | None,
    addresses: Mapping[str, str],
    programs: Mapping[str, str],
) -> EtcdArrangement:
    """Plan the etcd for a pool file. Raises Refused if the change would lose the journal.

    `led_by` is the pool's one scheduler so far, `addresses` says how hosts reach each other, and
    `programs` where etcd is on those that answered and have it.
    """
    if before is None and len(config.schedulers) == 1 and not config.etcd_endpoints:
        return EtcdArrangement(config, None)
    _check_change(config, before, led_by, addresses)
    seed_host = before.shared.seed_host if before else led_by or config.schedulers[0]
    if config.etcd_endpoints:
        reserve = _reserve(config, before, [host.name for host in config.hosts])
        shared = EtcdAccess(seed_host=seed_host, reserve=reserve)
        plan = EtcdPlan(shared=shared, port=config.port, endpoints=config.etcd_endpoints)
    elif members := _members(config, before, programs):
        shared = EtcdAccess(
            members={name: addresses[name] for name in members},
            founders=before.shared.founders if before else tuple(members),
            seed_host=seed_host,
            reserve=_reserve(config, before, [*members, *programs]),
        )
        plan = _with_keys(config, shared, before, addresses, programs)
    else:
        note = (
            f"no host has etcd, so there is no spare: {seed_host} alone schedules. Its crash or "
            "reboot loses nothing, but nothing starts while it is away, and the loss of its disk "
            f"loses the queue. For spares, {_INSTALL} on three hosts and run 'maxrm up' again"
        )
        return EtcdArrangement(replace(config, schedulers=(seed_host,)), None, (note,))
    schedulers = (*config.schedulers, *filter(None, [plan.shared.reserve]))
    return EtcdArrangement(replace(config, schedulers=schedulers), plan, _notes(config, plan))


def _check_change(
    config: PoolConfig, before: EtcdPlan | None, led_by: str | None, addresses: Mapping[str, str]
) -> None:
    if before is None:
        if led_by is not None and led_by not in config.schedulers:
            raise Refused(
                f"{led_by} holds the pool's queue; keep it as a <scheduler> while you add the "
                "others, and remove it in a second 'maxrm up'"
            )
        return
    old, new = set(before.endpoints), set(config.etcd_endpoints)
    if (old or new) and not old & new:
        where = ", ".join(before.endpoints or before.shared.members)
        raise Refused(f"the pool's queue is in the etcd on {where}; to move it, {_MOVE}")
    members = before.shared.members
    if members and config.port != before.port:
        raise Refused(f"the pool's etcd is tied to port {before.port}; to change that, {_MOVE}")
    names = {host.name for host in config.hosts}
    leaving = [name for name in members if name not in names or addresses[name] != members[name]]
    if leaving and len(members) - len(leaving) <= len(members) // 2:
        remedy = "change one of them at a time" if len(members) == _MEMBERS else _MOVE
        raise Refused(
            f"removing or readdressing {', '.join(leaving)} would leave the pool's etcd (on "
            f"{', '.join(members)}) without a majority; {remedy}"
        )


def _hosts_by_preference(config: PoolConfig) -> list[str]:
    """Schedulers, then the hosts that are least likely to be switched off."""
    others = sorted(config.hosts, key=lambda host: not host.dedicated)
    return list(dict.fromkeys([*config.schedulers, *(host.name for host in others)]))


def _members(config: PoolConfig, before: EtcdPlan | None, programs: Mapping[str, str]) -> list[str]:
    hosts = _hosts_by_preference(config)
    kept = [name for name in (before.shared.members if before else ()) if name in hosts]
    able = kept + [name for name in hosts if name in programs and name not in kept]
    if len(able) >= _MEMBERS:
        return able[:_MEMBERS]
    # Two members lose their quorum if either host fails. One member on another host than the
    # master's survives the loss of the master's.
    return kept or able[-1:]


def _reserve(config: PoolConfig, before: EtcdPlan | None, preferred: list[str]) -> str | None:
    if len(config.schedulers) == 1:
        return None
    free = [name for name in _hosts_by_preference(config) if name not in config.schedulers]
    if before and before.shared.reserve in free:
        return before.shared.reserve
    return min(
        free,
        key=lambda name: (name not in preferred[:_MEMBERS], name not in preferred),
        default=None,
    )


def _with_keys(
    config: PoolConfig,
    shared: EtcdAccess,
    before: EtcdPlan | None,
    addresses: Mapping[str, str],
    programs: Mapping[str, str],
) -> EtcdPlan:
    from maxrm.pool.state.etcd_certificates import issue, new_authority

    authority = (before and before.authority) or new_authority()
    certificates = {}
    for name in filter(None, {*config.schedulers, *shared.members, shared.reserve}):
        same = before and before.shared.members.get(name) == shared.members.get(name)
        old = before.certificates.get(name) if before and same else None
        certificates[name] = old or issue(authority, addresses[name])
    known = {**(before.programs if before else {}), **programs}
    return EtcdPlan(
        shared=replace(shared, authority=authority.public),
        port=config.port,
        authority=authority,
        certificates=certificates,
        programs={name: known[name] for name in shared.members},
    )


def _notes(config: PoolConfig, plan: EtcdPlan) -> tuple[str, ...]:
    members, notes = list(plan.shared.members), []
    if len(members) == _MEMBERS and len(config.schedulers) > 1:
        notes.append(f"etcd runs on {', '.join(members)}: the loss of any one host is survived")
    elif len(members) == _MEMBERS:
        notes.append(f"the queue stays in the etcd on {', '.join(members)}, but there is no spare")
    elif members:
        more = "add a third host" if len(config.hosts) < _MEMBERS else f"{_INSTALL} on three hosts"
        notes.append(
            f"etcd runs only on {' and '.join(members)}: a scheduler's crash is survived, but not "
            f"the loss of {' or '.join(members)}; nothing starts until that host is back. To "
            f"survive the loss of any one host, {more} and run 'maxrm up' again"
        )
    if plan.shared.reserve:
        notes.append(
            f"{plan.shared.reserve} is in reserve: it holds a scheduler's keys, and becomes a "
            "spare while one of the schedulers is gone"
        )
    return tuple(notes)
