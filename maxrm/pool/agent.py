"""The agent answers one request on this host: `python -m maxrm.pool.agent [POOL_ID [STATE_ROOT]]`.

With a pool's id it is the forced command of that pool's service key. It then only probes and
starts that pool.
"""

import os
import platform
import socket
import sys
from contextlib import suppress
from glob import glob

from maxrm import __version__
from maxrm.model.errors import MaxrmError, NotAllowed, Refused
from maxrm.pool import agent_protocol, host_setup
from maxrm.pool.daemon.control import daemon_pid, last_log_line, leftover_daemons
from maxrm.pool.ssh import authorized_keys
from maxrm.pool.state import state_folders
from maxrm.system.accounts import account_name
from maxrm.wire import join_socket
from maxrm.wire.folders import state_path


def handle(request: agent_protocol.AgentRequest) -> object:
    match request:
        case agent_protocol.Probe():
            return _probe(request)
        case agent_protocol.Start():
            return host_setup.start(request.parcel)
        case agent_protocol.Stop():
            return host_setup.stop(
                request.pool_id,
                request.root,
                keep_lines=request.keep_lines,
                keep_record=request.keep_record,
            )
        case agent_protocol.FetchRecord():
            return state_folders.stored_record(request.pool_id, request.root)
        case agent_protocol.Authorize():
            return _authorize(request)
        case agent_protocol.Plead():
            ids = [request.pool_id] if request.pool_id else join_socket.joinable_pool_ids()
            return [join_socket.request_join(pool_id, request.plea) for pool_id in ids]
        case agent_protocol.Examine():
            from maxrm.pool.diagnostics.host_checks import examine

            return examine(request)
        case agent_protocol.AwaitPeer():
            from maxrm.pool.diagnostics.image_routes import await_peer

            return await_peer(request)
        case agent_protocol.ReachPeer():
            from maxrm.pool.diagnostics.image_routes import reach_peer

            return reach_peer(request)
        case agent_protocol.ListProcesses():
            from maxrm.pool.diagnostics.host_processes import list_processes

            return list_processes(request)
        case agent_protocol.SignalProcesses():
            from maxrm.pool.diagnostics.host_processes import signal_processes

            return signal_processes(request)
        case agent_protocol.TryCriu():
            return _try_criu()
        case agent_protocol.PackCriu():
            from maxrm.migrate.criu_copy import pack

            return pack()
        case agent_protocol.InstallCriu():
            from maxrm.migrate.criu_copy import unpack

            return unpack(request.files)


def _try_criu() -> agent_protocol.CriuTrial:
    from maxrm.migrate import criu
    from maxrm.pool.diagnostics.host_checks import report_of

    verdict, program = report_of("maxrm.migrate.probe"), criu.find()
    release = criu.release(program) if program and not verdict["problem"] else ()
    return agent_protocol.CriuTrial(arch=os.uname().machine, release=release, **verdict)


def _probe(request: agent_protocol.Probe) -> agent_protocol.Probed:
    from maxrm.pool.etcd_member import find_program

    system, folder = os.uname(), state_path(request.pool_id, request.root)
    return agent_protocol.Probed(
        user=account_name(),
        python=sys.executable,
        version=__version__,
        os=system.sysname,
        release=_release(),
        cpus=os.cpu_count() or 1,
        machine=machine_id(),
        home=_home_id(),
        folder=folder,
        running=daemon_pid(folder) is not None or bool(leftover_daemons(folder)),
        port_taken=bool(request.port) and _is_taken(request.port),
        host_keys=tuple(
            " ".join(_text_of(path).split()[:2]) for path in glob("/etc/ssh/ssh_host_*_key.pub")
        ),
        etcd=find_program(),
        last_words=last_log_line(os.path.join(folder, "scheduler.log")),
        holdings=state_folders.journal_presence(folder, request.origin),
        pools=state_folders.stored_pools(request.root),
    )


def machine_id() -> str:
    """A text that is the same under each of a host's names, and differs between containers."""
    parts = [os.uname().nodename, _text_of("/proc/sys/kernel/random/boot_id")]
    with suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/net"))
    return " ".join(parts)


def _text_of(path: str) -> str:
    with suppress(OSError), open(path, errors="replace") as file:
        return file.read().strip()
    return ""


def _release() -> str:
    with suppress(OSError):
        names = platform.freedesktop_os_release()
        return f"{names['NAME'].split()[0]} {names.get('VERSION_ID', '')}".strip()
    return os.uname().release


def _home_id() -> str:
    """A text that is the same on all hosts that share the account's home."""
    for path in (authorized_keys.NAME, "~"):
        with suppress(OSError):
            found = os.stat(os.path.expanduser(path))
            return f"{found.st_ino} {found.st_ctime_ns}"
    return machine_id()


def _is_taken(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except OSError:
            return True
    return False


def _authorize(request: agent_protocol.Authorize) -> agent_protocol.HostChanges:
    line = authorized_keys.forced_line(
        request.job_key, "jobs", request.pythons, request.pool_id, request.root
    )
    changed = authorized_keys.set_lines(request.pool_id, [line])
    problem = (
        f"you cannot run the pool's Python, {request.pythons[0]}; ask its admin to run "
        "'maxrm doctor'"
    )
    return agent_protocol.HostChanges(
        changes=(f"a restricted key in {authorized_keys.NAME}",) if changed else (),
        warnings=() if any(os.access(path, os.X_OK) for path in request.pythons) else (problem,),
    )


def _only_starts(request: agent_protocol.AgentRequest, pool_id: str) -> bool:
    if isinstance(request, agent_protocol.Start):
        return request.parcel.deployment.address.pool_id == pool_id
    return isinstance(request, agent_protocol.Probe) and request.pool_id == pool_id


def main(words: list[str]) -> None:
    result: object
    try:
        request = agent_protocol.decode_request(sys.stdin.buffer.read())
        if words and not _only_starts(request, words[0]):
            raise NotAllowed("this key only starts its pool's services")
        result = handle(request)
    except MaxrmError as error:
        result = error
    except OSError as error:
        result = Refused(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.stdout.buffer.write(agent_protocol.encode_reply(result))


if __name__ == "__main__":
    main(sys.argv[1:])
