"""Sets a pool up on this host, and removes it again. The agent calls `start` and `stop`."""

import os
import shutil
import subprocess
from contextlib import suppress

from msgspec.structs import replace

from maxrm.model.errors import InvalidInput, Refused
from maxrm.model.pools.deployment import Deployment
from maxrm.pool.agent_protocol import HostBundle, HostChanges
from maxrm.pool.daemon import boot, control
from maxrm.pool.daemon.node_daemon import CHILDREN_FILE, LOCK_FILE, PLAN_FILE
from maxrm.pool.daemon.services import plan_of
from maxrm.pool.ssh import authorized_keys, scheduler_files
from maxrm.pool.state.record import RECORD_FILE, Record
from maxrm.pool.state.state_folders import ETCD_FOLDER
from maxrm.system.accounts import account_name, user_name
from maxrm.system.linux import systemd
from maxrm.wire import journal_files, stored
from maxrm.wire.folders import state_folder, state_path
from maxrm.wire.messages.joining import INVITATION_FILE, ClusterRoute, Invitation
from maxrm.wire.messages.link import KEEP_SAVED_WORK

_SCHEDULER_FILES = (INVITATION_FILE, scheduler_files.FOLDER)
_SERVICE_FILES = ("speed", "guests", "etcd-keys")  # the services make these again
_DAEMON_FILES = (stored.DEPLOYMENT_FILE, PLAN_FILE, CHILDREN_FILE, LOCK_FILE, "change.lock")


def start(bundle: HostBundle) -> HostChanges:
    """Run the services of the bundle, unless this host already has a later generation."""
    deployment = bundle.deployment
    pool_id = deployment.address.pool_id
    folder = state_folder(pool_id, deployment.config.state_dir)
    changes, warnings, lingered = [], [], systemd.lingers()
    with control.change_lock(folder):
        before = _stored_deployment(folder)
        _check_host_fits(deployment, before)
        changed = False
        if before is None or before.generation <= deployment.generation:
            if before is None:
                control.stop_leftover_daemons(folder)
            _prepare_journal(bundle, folder)
            changed = _write_files(bundle, folder, before)
            if before is None:
                changes.append(f"the state folder {folder}")
            if authorized_keys.set_lines(pool_id, bundle.key_lines):
                changes.append(f"{len(bundle.key_lines)} restricted keys in {authorized_keys.NAME}")
            if bundle.record and bundle.record.boot:
                added, problem = boot.arrange(pool_id, folder)
                changes += added
                warnings += [problem] if problem else []
            else:
                boot.cancel(pool_id, folder)
        pid = control.daemon_pid(folder)
        if pid is None:
            if not (boot.start_unit(pool_id, folder) and control.wait_for_daemon(folder)):
                control.start_daemon(folder)
        elif changed:
            control.reload_daemon(pid)
    if systemd.lingers() and not lingered:
        changes.append("lingering (loginctl enable-linger)")
    return HostChanges(changes=tuple(changes), warnings=tuple(warnings))


def stop(
    pool_id: str, root: str | None, *, keep_lines: bool = False, keep_record: bool = False
) -> HostChanges:
    """End the services and this account's jobs, and remove all but the history.

    With `keep_record`, the pool may come up again, so its identity and its jobs' saved work stay.
    """
    changes, lingered = [], systemd.lingers()
    control.stop_leftover_daemons(state_path(pool_id, root))
    if os.path.lexists(state_path(pool_id, root)):
        folder = state_folder(pool_id, root)
        with control.change_lock(folder):
            changes += boot.cancel(pool_id, folder)
            control.stop_daemon(folder)
            _stop_runner(pool_id, root, keep_saved_work=keep_record)
            leftovers = [name for name in os.listdir(folder) if name.endswith((".log", ".new"))]
            _remove(folder, *_SCHEDULER_FILES, *_SERVICE_FILES, *leftovers, *_DAEMON_FILES)
            if not keep_record:
                _remove(folder, RECORD_FILE)
        systemd.end_lingering(os.path.dirname(folder))
        if lingered and not systemd.lingers():
            changes.append("lingering")
        _remove_if_empty(folder)
    if not keep_lines and authorized_keys.set_lines(pool_id, ()):
        changes.append(f"the pool's keys in {authorized_keys.NAME}")
    uids = set(control.running_modules("maxrm.runner", pool_id).values()) - {os.geteuid()}
    return HostChanges(changes=tuple(changes), other_users=tuple(map(user_name, sorted(uids))))


def _stop_runner(pool_id: str, root: str | None, *, keep_saved_work: bool) -> None:
    flags = ["--stop", KEEP_SAVED_WORK] if keep_saved_work else ["--stop"]
    subprocess.run(
        control.module_command("maxrm.runner", *flags, pool_id, *([root] if root else [])),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )


def _check_host_fits(deployment: Deployment, before: Deployment | None) -> None:
    """Repeat two checks of `up`, for a host that was away when it ran."""
    if before and before.generation == deployment.generation and before.host != deployment.host:
        raise Refused(f"it is the same machine as {before.host}; name it once")
    if not deployment.address.embedded and account_name() != deployment.account:
        raise Refused(f"the pool needs the account {deployment.account}, not {account_name()}")


def _stored_deployment(folder: str) -> Deployment | None:
    try:
        return stored.load(os.path.join(folder, stored.DEPLOYMENT_FILE), Deployment)
    except (FileNotFoundError, InvalidInput):
        return None


def _prepare_journal(bundle: HostBundle, folder: str) -> None:
    """Set aside the etcd data of a lost journal, and permit a new journal if the bundle does."""
    deployment, origin = bundle.deployment, bundle.deployment.origin
    is_after_a_loss = origin and journal_files.predates(folder, origin)
    holds_journal = deployment.secrets or (deployment.etcd and deployment.etcd.certificate)
    if origin and is_after_a_loss and holds_journal:
        control.stop_daemon(folder)
        with suppress(FileNotFoundError):
            data = os.path.join(folder, ETCD_FOLDER)
            os.rename(data, f"{data}.lost-{os.urandom(4).hex()}")
        journal_files.save_origin(folder, origin)
    if bundle.begins_journal:
        journal_files.create_permit(folder)


def _write_files(bundle: HostBundle, folder: str, before: Deployment | None) -> bool:
    """Returns whether anything changed. The deployment is written last, to mark the set whole."""
    deployment, record = bundle.deployment, bundle.record
    if record and record.ssh and deployment.secrets:
        deployment = replace(
            deployment, secrets=scheduler_files.named_in(deployment.secrets, folder)
        )
    plan, plan_path = plan_of(deployment, folder), os.path.join(folder, PLAN_FILE)
    record_path = os.path.join(folder, RECORD_FILE)
    with suppress(FileNotFoundError), open(plan_path, "rb") as file:
        is_whole = os.path.exists(record_path) == bool(record)
        if deployment == before and file.read() == plan and is_whole:
            return False
    if record:
        stored.save(record_path, record)
    else:
        _remove(folder, RECORD_FILE)
    if record and record.ssh:
        scheduler_files.write(record.ssh, folder)
        if not record.address.embedded:
            stored.save(os.path.join(folder, INVITATION_FILE), _invitation(record))
    else:
        _remove(folder, *_SCHEDULER_FILES)
    stored.write_atomically(plan_path, plan)
    stored.save(os.path.join(folder, stored.DEPLOYMENT_FILE), deployment)
    return True


def _invitation(record: Record) -> Invitation:
    assert record.ssh is not None
    return Invitation(
        address=record.address,
        account=record.account,
        job_key=record.ssh.job_key.public,
        pythons=record.ssh.pythons,
        state_dir=record.config.state_dir,
        routes=tuple(r for r in record.ssh.routes if not r.is_jump and not r.is_cluster),
        known_hosts=record.ssh.known_hosts,
        clusters=tuple(
            ClusterRoute(cluster, route.address, route.port)
            for cluster in record.config.clusters
            for route in record.ssh.routes
            if route.name == cluster.name
        ),
        cluster_key=record.ssh.cluster_key.public if record.ssh.cluster_key else "",
    )


def _remove(folder: str, *names: str) -> None:
    for path in (os.path.join(folder, name) for name in names):
        if os.path.isdir(path):
            shutil.rmtree(path)
        else:
            with suppress(FileNotFoundError):
                os.unlink(path)


def _remove_if_empty(folder: str) -> None:
    for path in [*(path for path, _, _ in os.walk(folder, topdown=False)), os.path.dirname(folder)]:
        with suppress(OSError):
            os.rmdir(path)
