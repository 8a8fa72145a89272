"""Runs the system's own programs, such as loginctl and crontab."""

import os
import subprocess


def run_tool(*command: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Run a system tool. One that is missing or hangs gives exit status 127."""
    environment = {**os.environ, "XDG_RUNTIME_DIR": f"/run/user/{os.geteuid()}", "LC_ALL": "C"}
    environment.pop("DBUS_SESSION_BUS_ADDRESS", None)  # a desktop may have a bus without systemd
    try:
        return subprocess.run(
            command, input=given, capture_output=True, timeout=15, env=environment
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(command, 127, b"", str(error).encode())
