"""The doctor's checks that run on each host."""

import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import maxrm
from maxrm.model.errors import MaxrmError
from maxrm.model.pools.reports import Finding
from maxrm.model.programs import SENDMAIL, VNC_SERVER, WINDOW_MANAGER
from maxrm.pool import agent_protocol
from maxrm.pool.daemon import boot, control, units
from maxrm.pool.daemon.node_daemon import PLAN_FILE, running_services
from maxrm.pool.diagnostics import desktop_checks, system_checks
from maxrm.pool.diagnostics.system_checks import passed
from maxrm.pool.ssh import remote
from maxrm.pool.state.state_folders import journal_presence
from maxrm.system.linux import cpu, mounts
from maxrm.wire.folders import state_path


def examine(request: agent_protocol.Examine) -> agent_protocol.Examined:
    began_at, folder = time.time(), state_path(request.pool_id, request.root)
    with ThreadPoolExecutor(16) as threads:
        checkpoints = threads.submit(_checkpoints, request.account)
        tried = threads.map(try_port, request.ports)
        findings = list(_findings(request, folder))
        closed = {f"{h}:{p}": why for (h, p), why in zip(request.ports, tried, strict=True) if why}
        findings.append(checkpoints.result())
    own_ports = request.own_ports if request.shared else ()
    return agent_protocol.Examined(
        findings=tuple(findings),
        version=maxrm.__version__,
        began_at=began_at,
        ended_at=time.time(),
        closed=closed,
        listening=tuple(port for port in own_ports if not try_port(("127.0.0.1", port))),
        holdings=journal_presence(folder, request.origin),
        cpu_model=cpu.model(),
        cpu_flags=cpu.flags(),
    )


def _findings(request: agent_protocol.Examine, folder: str) -> Iterator[Finding]:
    running = control.daemon_pid(folder) is not None
    if request.own and (running or request.shared):
        yield _services(folder)
    yield system_checks.home()
    yield _state_disk(folder)
    yield from desktop_checks.logout_and_cgroups(dedicated=request.dedicated)
    if request.shared:
        yield _shared_folder(request.folder, request.folder_entries)
        yield system_checks.install(sys.executable, os.path.dirname(maxrm.__file__))
        yield desktop_checks.sleep(schedules=request.schedules)
    if request.shared and request.schedules and request.own and running:
        yield _boot(request.pool_id, folder)
    yield system_checks.optional_programs(
        [VNC_SERVER, WINDOW_MANAGER, *[SENDMAIL] * request.schedules]
    )
    if not request.dedicated and (running or not request.own):
        yield _sensing(request.pool_id, request.account)


def try_port(target: tuple[str, int]) -> str:
    try:
        socket.create_connection(target, timeout=3).close()
    except OSError as error:
        return (error.strerror or str(error)).lower()
    return ""


def _services(folder: str) -> Finding:
    if control.daemon_pid(folder) is None:
        remedy = "run 'maxrm up'"
        return Finding(check="services", verdict="problem", detail="none run", remedy=remedy)
    with open(os.path.join(folder, PLAN_FILE), "rb") as file:
        planned = json.load(file)["services"]
    running = running_services(folder)
    for name, entry in planned.items():
        if name not in running:
            detail = f"{name} keeps ending: {control.last_log_line(entry['log'])}"
            remedy = f"read {entry['log']} there"
            return Finding(check="services", verdict="problem", detail=detail, remedy=remedy)
    return passed("services", ", ".join(planned))


def _state_disk(folder: str) -> Finding:
    kind, _ = mounts.mount_of(folder)
    remedy = 'name a folder on local disk with <state dir="..."/>, or MAXRM_STATE_DIR'
    if kind in ("tmpfs", "ramfs"):
        detail = f"{folder} is on {kind}, so a reboot loses the queue, history and checkpoints"
    elif mounts.is_remote(folder):
        detail = f"{folder} is on {kind}, where hosts may share it and locks are not safe"
    else:
        return passed("state folder", f"{folder} is on local disk")
    return Finding(check="state folder", verdict="warning", detail=detail, remedy=remedy)


def _shared_folder(folder: str, entries: tuple[str, ...]) -> Finding:
    if not os.path.isdir(folder):
        detail = f"it has no {folder}, so jobs from there pass it over"
    elif not all(os.path.lexists(os.path.join(folder, name)) for name in entries):
        detail = f"its {folder} is another folder than yours, and jobs would use that one"
    else:
        return passed("shared folder", f"it has {folder}")
    remedy = "submit from a shared folder, or use --stage-in and --stage-out"
    return Finding(check="shared folder", verdict="warning", detail=detail, remedy=remedy)


def _boot(pool_id: str, folder: str) -> Finding:
    if boot.is_arranged(folder) or os.path.exists(
        f"/etc/systemd/system/{units.unit_name(pool_id)}"
    ):
        return passed("boot", "the scheduler comes back after a reboot")
    return Finding(
        check="boot",
        verdict="warning",
        detail="the scheduler does not come back by itself after a reboot",
        remedy="have a crontab or lingering allowed, or install 'maxrm up --print-units'",
    )


def report_of(module: str, *words: str) -> dict[str, Any]:
    """Run a module that prints its problem and remedy as JSON."""
    report: dict[str, Any]
    try:
        done = remote.run(control.module_command(module, *words), timeout_s=60)
        report = json.loads(done.stdout)
    except MaxrmError as error:
        report = {"problem": f"the check gave {error}"}
    except ValueError:
        report = {"problem": f"the check failed: {remote.last_line(done)}"}
    return report


def _reported(check: str, module: str, *words: str) -> tuple[Finding | None, dict[str, Any]]:
    """The module's report, and the warning if it has a problem."""
    report = report_of(module, *words)
    if not report["problem"]:
        return None, report
    remedy = report.get("remedy") or f"run 'python -m {module}' there to see more"
    return Finding(check=check, verdict="warning", detail=report["problem"], remedy=remedy), report


def _sensing(pool_id: str, account: str) -> Finding:
    warning, report = _reported("owner sensing", "maxrm.monitor_slave.check", pool_id, account)
    return warning or passed("owner sensing", f"by {report['sensor']}")


def _checkpoints(account: str) -> Finding:
    warning, report = _reported("checkpoints", "maxrm.migrate.probe", account)
    detail = "a dump and a restore worked"
    return warning or Finding(
        check="checkpoints", verdict="ok", detail=detail, remedy=report["remedy"] or ""
    )
