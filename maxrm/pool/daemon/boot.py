"""Brings a scheduler host's services back after a reboot, without root."""

import os
import shlex
from contextlib import suppress

from maxrm.pool.daemon import units
from maxrm.pool.daemon.control import DAEMON_MODULE, module_command
from maxrm.system.linux import mounts, systemd
from maxrm.system.linux.tools import run_tool
from maxrm.wire.stored import write_atomically

_STEPS_FILE = "boot"  # in the state folder: one word for each thing that `cancel` must undo
_NEITHER = "neither a lingering user unit nor a crontab is"


def arrange(pool_id: str, folder: str) -> tuple[list[str], str]:
    """Add a user unit or a cron line. Returns what was added, and a warning if nothing could be.

    A remote home needs both, since systemd looks for the unit before that home can be mounted.
    """
    done, steps = _recorded_steps(folder), set()
    command = module_command(DAEMON_MODULE, folder)
    if done != {"cron"} and _add_unit(pool_id, folder, [*command, "--foreground"]):
        steps.add("unit")
    if (mounts.is_remote(_unit_path(pool_id)) or not steps) and _set_cron_line(
        pool_id, _cron_command(command)
    ):
        steps.add("cron")
    if steps:
        write_atomically(os.path.join(folder, _STEPS_FILE), " ".join(sorted(done | steps)).encode())
    names = {
        "unit": f"the user unit {_unit_path(pool_id)}",
        "cron": "an @reboot line in the crontab",
    }
    added = [name for step, name in names.items() if step in steps - done]
    if is_arranged(folder):
        return added, ""
    lacking = "its home is remote, and no crontab is" if steps else _NEITHER
    return added, (
        f"the scheduler will not come back by itself after a reboot, as {lacking} allowed; "
        "run 'maxrm up' then, or give an admin the output of 'maxrm up --print-units'"
    )


def is_arranged(folder: str) -> bool:
    done = _recorded_steps(folder)
    return "cron" in done or ("unit" in done and not mounts.is_remote(os.path.expanduser("~")))


def cancel(pool_id: str, folder: str) -> list[str]:
    """Undo what `arrange` did, and return what was removed."""
    done, removed = _recorded_steps(folder), []
    if "cron" in done and _set_cron_line(pool_id, None):
        removed.append("the @reboot line in the crontab")
    if "unit" in done:
        _remove_unit(pool_id)
        removed.append(f"the user unit {_unit_path(pool_id)}")
    if "linger" in done:  # release 0.1.0 recorded it here
        systemd.claim_lingering(os.path.dirname(folder))
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(folder, _STEPS_FILE))
    return removed


def _recorded_steps(folder: str) -> set[str]:
    try:
        with open(os.path.join(folder, _STEPS_FILE)) as file:
            return set(file.read().split())
    except FileNotFoundError:
        return set()


def _unit_path(pool_id: str) -> str:
    name = units.unit_name(f"{pool_id}-{os.uname().nodename}")
    return os.path.expanduser(f"~/.config/systemd/user/{name}")


def _add_unit(pool_id: str, folder: str, command: list[str]) -> bool:
    path = _unit_path(pool_id)
    with suppress(OSError), systemd.lingering(os.path.dirname(folder)) as lingers:
        if not lingers:
            return False
        os.makedirs(os.path.dirname(path), exist_ok=True)
        text = units.user_unit(pool_id, command, os.uname().nodename, folder)
        write_atomically(path, os.fsencode(text))
        if not run_tool("systemctl", "--user", "enable", os.path.basename(path)).returncode:
            return True
    _remove_unit(pool_id)
    return False


def start_unit(pool_id: str, folder: str) -> bool:
    """Have the user's systemd start the daemon. Returns False if it has no unit for it."""
    if "unit" not in _recorded_steps(folder):
        return False
    name = os.path.basename(_unit_path(pool_id))
    return run_tool("systemctl", "--user", "start", name).returncode == 0


def _remove_unit(pool_id: str) -> None:
    path = _unit_path(pool_id)
    run_tool("systemctl", "--user", "disable", os.path.basename(path))
    with suppress(OSError):
        os.unlink(path)


def _cron_command(command: list[str]) -> str:
    host = shlex.quote(os.uname().nodename)
    line = f'[ "$(uname -n)" = {host} ] && {shlex.join(command)} >/dev/null 2>&1'
    return line.replace("%", "\\%")


def _set_cron_line(pool_id: str, command: str | None) -> bool:
    mark = os.fsencode(f" # maxrm-{pool_id}-{os.uname().nodename}")
    listed = run_tool("crontab", "-l")
    # After any failure but this one, writing the crontab would lose the user's lines.
    if listed.returncode and b"no crontab" not in listed.stderr:
        return False
    present = listed.stdout.splitlines()
    lines = [line for line in present if not line.endswith(mark)]
    lines += [b"@reboot " + os.fsencode(command) + mark] if command else []
    if lines == present:
        return True
    if not lines:
        return run_tool("crontab", "-r").returncode == 0
    return run_tool("crontab", "-", given=b"\n".join(lines) + b"\n").returncode == 0
