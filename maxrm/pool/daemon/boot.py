"""Brings a scheduler host's services back after a reboot, without root."""

import os
import shlex
import subprocess
from contextlib import suppress

from maxrm.pool.daemon import units
from maxrm.pool.daemon.control import DAEMON_MODULE, module_command
from maxrm.wire.stored import write_atomically

_STEPS_FILE = "boot"  # in the state folder: one word for each thing that `cancel` must undo


def arrange(pool_id: str, folder: str) -> tuple[list[str], str]:
    """Add a user unit or a cron line. Returns what was added, and a warning if nothing could be."""
    done = _recorded_steps(folder)
    command = module_command(DAEMON_MODULE, folder)
    if "cron" not in done and (steps := _add_unit(pool_id, folder, [*command, "--foreground"])):
        added = [f"the user unit {_unit_path(pool_id)}"]
        added += ["lingering (loginctl enable-linger)"] if "linger" in steps else []
    elif _set_cron_line(pool_id, _cron_command(command)):
        steps, added = {"cron"}, ["an @reboot line in the crontab"]
    else:
        return [], (
            "the scheduler will not come back by itself after a reboot, as neither a lingering "
            "user unit nor a crontab is allowed; run 'maxrm up' then, or give an admin the "
            "output of 'maxrm up --print-units'"
        )
    write_atomically(os.path.join(folder, _STEPS_FILE), " ".join(sorted(done | steps)).encode())
    return [] if done else added, ""


def is_arranged(folder: str) -> bool:
    return bool(_recorded_steps(folder))


def cancel(pool_id: str, folder: str) -> list[str]:
    """Undo what `arrange` did, and return what was removed."""
    done, removed = _recorded_steps(folder), []
    if "cron" in done and _set_cron_line(pool_id, None):
        removed.append("the @reboot line in the crontab")
    if "unit" in done:
        _remove_unit(pool_id)
        removed.append(f"the user unit {_unit_path(pool_id)}")
    if "linger" in done and not _other_units():
        run_tool("loginctl", "--no-ask-password", "disable-linger", str(os.geteuid()))
        removed.append("lingering")
    with suppress(FileNotFoundError):
        os.unlink(os.path.join(folder, _STEPS_FILE))
    return removed


def run_tool(*command: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run a system tool. One that is missing or hangs gives exit status 127."""
    environment = {"XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}", **os.environ, "LC_ALL": "C"}
    try:
        return subprocess.run(
            command, input=given, capture_output=True, timeout=15, env=environment
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 127, b"", str(error).encode())


def lingers() -> bool:
    shown = run_tool("loginctl", "show-user", str(os.geteuid()), "--property=Linger")
    return shown.stdout.strip() == b"Linger=yes"


def _recorded_steps(folder: str) -> set[str]:
    try:
        with open(os.path.join(folder, _STEPS_FILE)) as file:
            return set(file.read().split())
    except FileNotFoundError:
        return set()


def _unit_path(pool_id: str) -> str:
    name = units.unit_name(f"{pool_id}-{os.uname().nodename}")
    return os.path.expanduser(f"~/.config/systemd/user/{name}")


def _other_units() -> bool:
    """Whether another pool's unit needs the lingering."""
    folder, name = os.path.split(_unit_path("*"))
    start, end = name.split("*", 1)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return any(name.startswith(start) and name.endswith(end) for name in names)


def _add_unit(pool_id: str, folder: str, command: list[str]) -> set[str]:
    steps, uid = {"unit"}, str(os.geteuid())
    if not lingers():
        if run_tool("loginctl", "--no-ask-password", "enable-linger", uid).returncode:
            return set()
        steps.add("linger")
    path = _unit_path(pool_id)
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        text = units.user_unit(pool_id, command, os.uname().nodename, folder)
        write_atomically(path, os.fsencode(text))
        # When systemd starts the daemon, it is outside the session that logout may kill.
        if not run_tool("systemctl", "--user", "enable", os.path.basename(path)).returncode:
            return steps
    _remove_unit(pool_id)
    if "linger" in steps:
        run_tool("loginctl", "--no-ask-password", "disable-linger", uid)
    return set()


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
