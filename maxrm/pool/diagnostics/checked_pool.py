"""What the doctor knows of a pool, from its file, its record or an invitation to it."""

from dataclasses import dataclass

from msgspec.structs import replace

from maxrm.model.pools.deployment import PoolAddress
from maxrm.pool import embedded
from maxrm.pool.deploy import join
from maxrm.pool.deploy.down import own_record, routes_of_record
from maxrm.pool.pool_file_check import check_pool_file
from maxrm.pool.ssh.routes import ConfirmKeys, SshRoutes
from maxrm.pool.state import memberships, record_files
from maxrm.pool.state.record import Record, new_record
from maxrm.system.accounts import account_name


@dataclass
class CheckedPool:
    address: PoolAddress
    root: str | None
    hosts: dict[str, bool]  # whether each is dedicated
    schedulers: tuple[str, ...]
    shared: bool
    record: Record | None  # if the pool is the caller's own
    account: str = ""  # the account that runs it, if the caller does not
    is_new: bool = False  # it has never been started


def pool_to_check(
    pool: str | None, file: str | None, confirm_keys: ConfirmKeys | None
) -> tuple[CheckedPool, SshRoutes]:
    if file:
        config = check_pool_file(file)
        record = record_files.find_record(config.name) or new_record(config, account_name())
        alone = [host.name for host in config.hosts] == ["localhost"]
        record = replace(record, config=config, address=replace(record.address, embedded=alone))
    elif invitation := join.invitation_to(name := memberships.chosen_name(pool)):
        address, hosts = invitation.address, {route.name: False for route in invitation.routes}
        root, schedulers = invitation.state_dir, tuple(address.schedulers)
        checked = CheckedPool(address, root, hosts, schedulers, True, None, invitation.account)
        return checked, join.routes_of_invitation(invitation)
    else:
        record = own_record(name) or embedded.new_embedded()
    config, hosts = record.config, {host.name: host.dedicated for host in record.config.hosts}
    shared = not record.address.embedded
    checked = CheckedPool(
        record.address, config.state_dir, hosts, config.schedulers, shared, record
    )
    if shared and not record.generation:
        checked.is_new, routes = True, SshRoutes(memberships.accepted_keys_file())
        routes.add({host.name: host.ip for host in config.hosts}, confirm_keys)
        return checked, routes
    return checked, routes_of_record(record)
