"""Runs one errand on this host: `python -m maxrm.pool.agent [POOL_ID [STATE_ROOT]]`.

With a pool's id it is the forced command of that pool's service key, and serves that pool alone.
"""

import os
import platform
import socket
import sys
from contextlib import suppress
from glob import glob

from maxrm import __version__
from maxrm.model.errors import MaxrmError, NotAllowed, Refused
from maxrm.pool import authorized_keys, errands, host_setup, state_folders
from maxrm.pool.control import account_name, keeper_pid, last_words, leftover_keepers
from maxrm.wire import joining
from maxrm.wire.places import state_path


def perform(errand: errands.Errand) -> object:
    match errand:
        case errands.Probe():
            return _probe(errand)
        case errands.Start():
            return host_setup.start(errand.parcel)
        case errands.Stop():
            return host_setup.stop(
                errand.pool_id,
                errand.root,
                keep_lines=errand.keep_lines,
                keep_record=errand.keep_record,
            )
        case errands.FetchRecord():
            return state_folders.kept_record(errand.pool_id, errand.root)
        case errands.Authorize():
            return _authorize(errand)
        case errands.Plead():
            ids = [errand.pool_id] if errand.pool_id else joining.open_desks()
            return [joining.plead(pool_id, errand.plea) for pool_id in ids]
        case errands.Examine():
            from maxrm.pool.examination import examine

            return examine(errand)
        case errands.ListProcesses():
            from maxrm.pool.host_processes import list_processes

            return list_processes(errand)
        case errands.SignalProcesses():
            from maxrm.pool.host_processes import signal_processes

            return signal_processes(errand)


def _probe(errand: errands.Probe) -> errands.Probed:
    from maxrm.pool.etcd_member import find_program

    system, folder = os.uname(), state_path(errand.pool_id, errand.root)
    return errands.Probed(
        user=account_name(),
        python=sys.executable,
        version=__version__,
        os=system.sysname,
        release=_release(),
        cpus=os.cpu_count() or 1,
        machine=machine_mark(),
        home=_home_mark(),
        folder=folder,
        running=keeper_pid(folder) is not None or bool(leftover_keepers(folder)),
        port_taken=bool(errand.port) and _is_taken(errand.port),
        host_keys=tuple(
            " ".join(_text_of(path).split()[:2]) for path in glob("/etc/ssh/ssh_host_*_key.pub")
        ),
        etcd=find_program(),
        last_words=last_words(os.path.join(folder, "scheduler.log")),
        holdings=state_folders.holdings(folder, errand.origin),
        pools=state_folders.kept_pools(errand.root),
    )


def machine_mark() -> str:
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


def _home_mark() -> str:
    for path in (authorized_keys.NAME, "~"):
        with suppress(OSError):
            found = os.stat(os.path.expanduser(path))
            return f"{found.st_ino} {found.st_ctime_ns}"
    return machine_mark()


def _is_taken(port: int) -> bool:
    with socket.socket() as trial:
        trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind(("", port))
        except OSError:
            return True
    return False


def _authorize(errand: errands.Authorize) -> host_setup.Outcome:
    line = authorized_keys.forced_line(
        errand.job_key, "jobs", errand.pythons, errand.pool_id, errand.root
    )
    changed = authorized_keys.set_lines(errand.pool_id, [line])
    problem = (
        f"you cannot run the pool's Python, {errand.pythons[0]}; ask its admin to run "
        "'maxrm doctor'"
    )
    return host_setup.Outcome(
        changes=(f"a restricted key in {authorized_keys.NAME}",) if changed else (),
        warnings=() if any(os.access(path, os.X_OK) for path in errand.pythons) else (problem,),
    )


def _only_starts(errand: errands.Errand, pool_id: str) -> bool:
    if isinstance(errand, errands.Start):
        return errand.parcel.deployment.address.pool_id == pool_id
    return isinstance(errand, errands.Probe) and errand.pool_id == pool_id


def main(words: list[str]) -> None:
    result: object
    try:
        errand = errands.unpacked(sys.stdin.buffer.read())
        if words and not _only_starts(errand, words[0]):
            raise NotAllowed("this key only starts its pool's services")
        result = perform(errand)
    except MaxrmError as error:
        result = error
    except OSError as error:
        result = Refused(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    sys.stdout.buffer.write(errands.reply(result))


if __name__ == "__main__":
    main(sys.argv[1:])
