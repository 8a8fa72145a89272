"""Picks from a pool's record what one host is given. Only schedulers get the pool's secrets."""

from msgspec.structs import replace

from maxrm.model.pools.deployment import Deployment, SchedulerSecrets
from maxrm.pool.agent_protocol import HostBundle
from maxrm.pool.ssh.authorized_keys import forced_line
from maxrm.pool.state.record import Record, seed_host_of


def bundle_for(record: Record, host: str) -> HostBundle:
    # The hosts' copies of the record never ask for a new journal, so only `up` can begin one.
    begins_journal = record.needs_journal and host == seed_host_of(record)
    record = replace(record, needs_journal=False)
    config, schedules = record.config, host in record.config.schedulers
    secrets = None
    if schedules:
        slave_keys = {key.public: name for name, key in record.slave_keys.items()}
        secrets = SchedulerSecrets(
            server=record.server, slave_keys=slave_keys, admin_key=record.admin.public
        )
    else:
        config = replace(config, hosts=tuple(h for h in config.hosts if h.name == host))
    deployment = Deployment(
        address=record.address,
        config=config,
        host=host,
        account=record.account,
        key=record.slave_keys[host],
        os_class=record.host_classes[host],
        os_classes=record.os_classes,
        secrets=secrets,
        etcd=record.etcd.access_for(host) if record.etcd else None,
        generation=record.generation,
        origin=record.origin,
    )
    return HostBundle(
        deployment=deployment,
        key_lines=_key_lines(record),
        record=record if schedules else None,
        begins_journal=begins_journal,
    )


def _key_lines(record: Record) -> tuple[str, ...]:
    if record.ssh is None or len(record.config.hosts) == 1:
        return ()
    ssh, pool_id, root = record.ssh, record.address.pool_id, record.config.state_dir
    return (
        forced_line(ssh.job_key.public, "jobs", ssh.pythons, pool_id, root),
        forced_line(ssh.service_key.public, "services", ssh.pythons, pool_id, root),
    )
