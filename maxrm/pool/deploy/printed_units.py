"""`maxrm up --print-units`: for admins who want the services started at boot."""

from maxrm.pool.daemon import units
from maxrm.pool.daemon.control import DAEMON_MODULE, change_lock, module_command
from maxrm.pool.pool_file_check import check_pool_file
from maxrm.pool.state import memberships, record_files
from maxrm.pool.state.record import new_record
from maxrm.system.accounts import account_name
from maxrm.wire.folders import state_path


def system_units(path: str) -> str:
    """The text of the systemd unit that starts the file's pool at boot, with how to install it.

    No host is contacted. A pool that has never been up gets its identity now.
    """
    config = check_pool_file(path)
    with change_lock(memberships.ensure_folder_of(config.name)):
        record = record_files.find_record(config.name)
        if record is None:
            memberships.refuse_a_joined_name(config.name)
            record = new_record(config, account_name())
            record_files.save_identity(record)
    pool_id = record.address.pool_id
    folder, name = state_path(pool_id, config.state_dir), units.unit_name(pool_id)
    command = module_command(DAEMON_MODULE, folder, "--foreground")
    return (
        f"# On each host of pool {config.name}, save this as /etc/systemd/system/{name}\n"
        f"# and run: systemctl enable {name}\n"
        "# It starts the services that 'maxrm up' gave that host, and none after 'maxrm down'.\n"
    ) + units.system_unit(pool_id, command, record.account, folder)
