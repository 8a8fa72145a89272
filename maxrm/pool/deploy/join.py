"""`maxrm join` and `maxrm leave`: using a pool that someone else runs."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from maxrm.formats.pool_file_values import host_names
from maxrm.model.errors import InvalidInput, MaxrmError, NotFound, Refused
from maxrm.model.pools.config import EMBEDDED_NAME
from maxrm.model.pools.deployment import Membership
from maxrm.model.pools.reports import PoolReport
from maxrm.pool import agent_protocol
from maxrm.pool.agent_protocol import HostChanges
from maxrm.pool.deploy import clusters, record_recovery
from maxrm.pool.deploy.reports import ReportBuilder
from maxrm.pool.ssh import remote
from maxrm.pool.ssh.routes import ConfirmKeys, SshRoutes
from maxrm.pool.state import memberships, record_files
from maxrm.system.accounts import account_name
from maxrm.wire import stored
from maxrm.wire.messages.joining import (
    INVITATION_FILE,
    JOIN_VERSION,
    ClusterRoute,
    Invitation,
    JoinReply,
    JoinRequest,
)
from maxrm.wire.transport.sockets import new_key_pair

_JoinReplies = list[tuple[str, JoinReply]]


def join_pool(
    host: str,
    *,
    pool: str | None = None,
    consent: Callable[[str, str], bool],
    confirm_keys: ConfirmKeys = lambda keys: False,
    on_clusters: Sequence[str] = (),
) -> PoolReport | None:
    """Join the pool whose scheduler is on `host`, and make it the caller's default.

    `consent` is given the pool's name and the account that will be able to run commands as the
    caller; if it declines, nothing changes and None is returned. The same then holds on each of the
    pool's clusters that is named in `on_clusters`.
    """
    if host_names(host) != (host,):
        raise InvalidInput(f"{host!r} is not one host; name the host of the pool's scheduler")
    with SshRoutes(memberships.accepted_keys_file()) as routes:
        routes.add({host: None}, confirm_keys)
        account, invitation = _invitation_from(routes, host, pool)
        name = invitation.address.name
        if account == invitation.account == account_name():
            return _recover_own_pool(routes, host, invitation)
        known = _known_membership(invitation)
        chosen = _clusters_named(invitation.clusters, on_clusters, f"pool {name} has")
        if not consent(name, account):
            return None
        _add_hosts(routes, invitation)
        key = known.key if known else new_key_pair()
        _send_join_request(routes, invitation, JoinRequest(JOIN_VERSION, "join", key.public), host)
        stored.save(os.path.join(memberships.ensure_folder_of(name), INVITATION_FILE), invitation)
        membership = Membership(address=invitation.address, key=key)
        entry = memberships.Entry(
            membership=membership, state_dir=invitation.state_dir, checked_at=time.time()
        )
        memberships.save_entry(name, entry)
        memberships.make_default(name)
        request = agent_protocol.Authorize(
            invitation.address.pool_id, invitation.state_dir, invitation.job_key, invitation.pythons
        )
        advice = f"unless it shares your home, run 'maxrm join {host}' again to use it"
        notes = _join_clusters(routes, invitation, chosen, confirm_keys)
        if not chosen and not clusters.granted(name):
            how = f"takes your jobs after 'maxrm join {host} --cluster"
            names = [cluster.config.name for cluster in invitation.clusters]
            notes.facts += [("", f"Cluster {each} {how} {each}'") for each in names]
        return _on_every_host(routes, invitation, request, notes, advice)


def _recover_own_pool(routes: SshRoutes, host: str, invitation: Invitation) -> PoolReport:
    """Fetch the record of a pool that the caller runs from a lost or another config folder."""
    name, pool_id = invitation.address.name, invitation.address.pool_id
    entry, notes = memberships.find_entry(name), ReportBuilder()
    if entry and entry.membership.address.pool_id != pool_id:
        raise Refused(
            f"you have another pool called {name}; take it down and remove "
            f"{memberships.folder_of(name)} first"
        )
    if entry and record_files.find_record(name):
        raise Refused(f"pool {name} is run by your own account, so there is nothing to join")
    probe = agent_protocol.Probe(pool_id, invitation.state_dir)
    probed: agent_protocol.Probed = routes.call(host, probe, agent_protocol.Probed)
    copy = record_recovery.best_copy({host: probed.pools}, pool_id)
    if copy is None or not copy[1].has_record:
        raise Refused(f"pool {name} is your own, but {host} cannot give its keys; run 'maxrm up'")
    record_recovery.fetch(routes, *copy)
    memberships.make_default(name)
    notes.facts.append(("", f"It is your own pool, so its keys were copied from {host}"))
    notes.changes.append(("", f"the pool's identity and keys in {memberships.folder_of(name)}"))
    return notes.report(name, {host: None})


def _clusters_named(
    chosen: Sequence[ClusterRoute], names: Sequence[str], whose: str
) -> list[ClusterRoute]:
    by_name = {cluster.config.name: cluster for cluster in chosen}
    for name in names:
        if name not in by_name:
            raise NotFound(
                f"{whose} no cluster {name!r}; choose from: {', '.join(by_name) or 'none'}"
            )
    return [by_name[name] for name in dict.fromkeys(names)]


def _join_clusters(
    routes: SshRoutes, invitation: Invitation, chosen: Sequence[ClusterRoute], confirm: ConfirmKeys
) -> ReportBuilder:
    notes, pool, user = ReportBuilder(), invitation.address, account_name()
    for cluster in chosen:
        name = cluster.config.name
        try:
            clusters.add_member_routes(routes, [cluster], confirm, invitation.known_hosts)
            if any(route.name == name and route.user != user for route in routes.resolved()):
                raise Refused(f"your SSH configuration names another account than {user} there")
            clusters.grant(routes, pool.pool_id, name, invitation.cluster_key, user, notes)
        except MaxrmError as error:
            notes.failures.append((name, f"{error}; your jobs cannot go to this cluster"))
        else:
            others = [each for each in clusters.granted(pool.name) if each.config.name != name]
            clusters.save_granted(pool.name, [*others, cluster])
    return notes


def leave_clusters(names: Sequence[str], pool: str | None = None) -> PoolReport:
    """Stay in a pool, but take its key out of the caller's account on these clusters."""
    name, notes = memberships.chosen_name(pool), ReportBuilder()
    invitation = invitation_to(name)
    if invitation is None:
        raise Refused("you have not joined this pool; if it is your own, edit its file instead")
    with routes_of_invitation(invitation) as routes:
        for cluster in _clusters_named(clusters.granted(name), names, "you have joined"):
            clusters.add_member_routes(routes, [cluster], None, invitation.known_hosts)
            if clusters.withdraw(
                routes, invitation.address.pool_id, cluster.config, notes, "forbid"
            ):
                clusters.save_granted(name, [w for w in clusters.granted(name) if w != cluster])
    notes.failures, notes.warnings = notes.warnings, []
    return notes.report(name, {})


def leave_pool(pool: str | None = None) -> PoolReport:
    """End the caller's jobs in a pool, and take back the access that joining gave it."""
    name = memberships.chosen_name(pool)
    if name == EMBEDDED_NAME:
        raise NotFound(
            "you have joined no pool; 'maxrm down' stops the pool of this machine, and if your "
            "config folder was deleted, 'maxrm join HOST' makes a pool known again"
        )
    entry, notes = memberships.entry_of(name), ReportBuilder()
    invitation = invitation_to(name)
    if invitation is None:
        if not entry.down:
            raise Refused(f"pool {name} is your own; stop it with 'maxrm down' first")
        memberships.forget_entry(name)
        return notes.report(name, {})
    with routes_of_invitation(invitation) as routes:
        with suppress(MaxrmError):
            scheduler = next(iter(invitation.address.schedulers))
            _, invitation = _invitation_from(routes, scheduler, name)
            _add_hosts(routes, invitation)
        try:
            _send_join_request(routes, invitation, JoinRequest(JOIN_VERSION, "leave"))
        except MaxrmError as error:
            notes.warnings.append(("", f"the scheduler was not told that you left: {error}"))
        pool_id = entry.membership.address.pool_id
        advice = f"unless it shares your home, remove maxrm-{pool_id} from authorized_keys there"
        for cluster in clusters.granted(name):
            clusters.add_member_routes(routes, [cluster], None, invitation.known_hosts)
            clusters.withdraw(routes, pool_id, cluster.config, notes, "end")
        stop = agent_protocol.Stop(pool_id, entry.state_dir)
        report = _on_every_host(routes, invitation, stop, notes, advice)
    memberships.forget_entry(name)
    shutil.rmtree(memberships.folder_of(name))
    return report


def invitation_to(name: str) -> Invitation | None:
    """The stored invitation, or None unless the caller has joined this pool."""
    try:
        return stored.load(os.path.join(memberships.folder_of(name), INVITATION_FILE), Invitation)
    except FileNotFoundError:
        return None


def routes_of_invitation(invitation: Invitation) -> SshRoutes:
    routes = SshRoutes(memberships.accepted_keys_file())
    _add_hosts(routes, invitation)
    return routes


def _add_hosts(routes: SshRoutes, invitation: Invitation) -> None:
    routes.add_pythons(invitation.pythons)
    routes.add(
        {route.name: route.address for route in invitation.routes},
        ports={route.name: route.port for route in invitation.routes},
        trusted_lines=invitation.known_hosts,
    )


def _invitation_from(routes: SshRoutes, host: str, pool: str | None) -> tuple[str, Invitation]:
    try:
        replies: _JoinReplies = routes.call(
            host, agent_protocol.Plead(None, JoinRequest(JOIN_VERSION, "ask")), _JoinReplies
        )
    except remote.NotInstalled:
        raise Refused(
            f"{host} has no maxrm that you can run; put the pool's in your PATH there"
        ) from None
    except MaxrmError as error:
        raise type(error)(f"{host}: {error}") from None
    offers = [(account, v.invitation) for account, v in replies if v.invitation]
    fitting = [offer for offer in offers if pool in (None, offer[1].address.name)]
    if len(fitting) == 1:
        return fitting[0]
    if offers:
        names = ", ".join(f"{each.address.name} (run by {account})" for account, each in offers)
        raise InvalidInput(f"{host} has these pools: {names}; choose one with --pool NAME")
    problem = replies[0][1].problem if replies else "ask the pool's admin what 'maxrm status' says"
    raise NotFound(f"no scheduler on {host} takes users; {problem}")


def _known_membership(invitation: Invitation) -> Membership | None:
    """The caller's earlier membership of this very pool."""
    name, pool_id = invitation.address.name, invitation.address.pool_id
    entry, record = memberships.find_entry(name), record_files.find_record(name)
    if record:
        raise Refused(
            f"you have a pool of your own called {name}; take it down and remove "
            f"{memberships.folder_of(name)} first"
        )
    if entry and entry.membership.address.pool_id != pool_id:
        raise Refused(f"you are in another pool called {name}; run 'maxrm leave' on it first")
    return entry.membership if entry else None


def _send_join_request(
    routes: SshRoutes, invitation: Invitation, join_request: JoinRequest, *first: str
) -> None:
    """Try each scheduler in turn, since only the master can grant the request."""
    problems = []
    for host in dict.fromkeys([*first, *invitation.address.schedulers]):
        try:
            request = agent_protocol.Plead(invitation.address.pool_id, join_request)
            replies: _JoinReplies = routes.call(host, request, _JoinReplies)
        except MaxrmError as error:
            problems.append(f"{host}: {error}")
        else:
            if not replies[0][1].problem:
                return
            problems.append(f"{host}: {replies[0][1].problem}")
    raise Refused("; ".join(problems))


def _on_every_host(
    routes: SshRoutes,
    invitation: Invitation,
    request: agent_protocol.AgentRequest,
    notes: ReportBuilder,
    advice: str,
) -> PoolReport:
    def call(host: str) -> HostChanges:
        return routes.call(host, request, HostChanges)

    outcomes, problems = routes.each(call, [route.name for route in invitation.routes])
    notes.add_changes(outcomes)
    remarks = notes.warnings if outcomes else notes.failures
    remarks += [(host, f"{error}; {advice}") for host, error in problems.items()]
    return notes.report(invitation.address.name, outcomes)
