"""Shows and changes jobs, and shows nodes, lists of hosts and the settings."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from maxrm.cli.slurm import jobs, records
from maxrm.cli.slurm.arguments import Arguments
from maxrm.client import Client
from maxrm.formats.jobs import slurm_values
from maxrm.model.errors import InvalidInput, NotFound
from maxrm.model.options.flag_values import parse_integer
from maxrm.model.options.host_ranges import format_hosts, parse_hosts, slurm_order

_UPDATES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "timelimit": ("time_limit_s", slurm_values.parse_time_limit),
    "starttime": ("start_at", lambda text: slurm_values.parse_moment(text, time.time())),
    "jobname": ("name", str),
    "name": ("name", str),
    "comment": ("labels", lambda text: {"comment": text}),
    "partition": ("queue", str),
    "account": ("account", str),
    "nice": ("priority", lambda text: -parse_integer(text)),
    "requeue": ("restart", lambda text: bool(parse_integer(text))),
    "minmemorynode": ("memory_mib", slurm_values.parse_memory),
    "excnodelist": ("exclude", lambda text: parse_hosts(text) if text else ()),
    "arraytaskthrottle": ("max_running", lambda text: parse_integer(text) or None),
}


def main(words: list[str]) -> int:
    given = Arguments(words, "a:all M:clusters= d:details o:oneliner Q:quiet")
    verb, *rest = given.words or [""]
    what, _, attached = rest[0].partition("=") if rest else ("", "", "")
    verb, what, name = verb.lower(), what.lower(), attached or "".join(rest[1:2])
    if verb == "show" and what.startswith(("hostname", "hostlist")):
        _show_hosts(what, name or os.environ.get("SLURM_JOB_NODELIST", ""))
        return 0
    with Client() as client:
        match verb:
            case "show":
                return records.show(client, what, name, one_line="oneliner" in given)
            case "hold" | "uhold" | "release" | "requeue":
                named = jobs.require(client, filter(None, ",".join(rest).split(",")))
                getattr(client, verb.removeprefix("u"))(*(job.info.id for job in named))
            case "update":
                _update(client, dict(word.partition("=")[::2] for word in rest))
            case "write" if what == "batch_script" and name:
                _write_script(client, name, rest[2] if rest[2:] else f"slurm-{name}.sh")
            case "ping":
                print(f"Slurmctld(primary) at {client.status().master} is UP")
            case _:
                raise InvalidInput(f"maxrm has no 'scontrol {verb}'")
    return 0


def _show_hosts(what: str, listed: str) -> None:
    if not listed:
        raise InvalidInput("host list is empty")
    hosts = parse_hosts(listed)
    if what == "hostlistsorted":
        print(format_hosts(sorted(hosts, key=slurm_order)))
    else:
        print(format_hosts(hosts) if what == "hostlist" else "\n".join(hosts))


def _update(client: Client, settings: dict[str, str]) -> None:
    settings = {key.lower(): value for key, value in settings.items()}
    named = jobs.require(client, [settings.pop("jobid", "") or settings.pop("job", "")])
    if unknown := sorted(settings.keys() - _UPDATES.keys()):
        raise InvalidInput(f"maxrm cannot update {unknown[0]}")
    changes = {_UPDATES[key][0]: _UPDATES[key][1](value) for key, value in settings.items()}
    if "labels" in changes:
        changes["labels"] = named[0].info.labels | changes["labels"]
    # The tasks of an array are edited together, so the pool refuses a single one.
    client.edit(named[0].info.id if len(named) == 1 else str(named[0].number), **changes)


def _write_script(client: Client, id: str, path: str) -> None:
    if (script := client.spec(jobs.require(client, [id])[0].info.id).script) is None:
        raise NotFound(f"job {id} has no script")
    if path == "-":
        sys.stdout.buffer.write(script)
    else:
        Path(path).write_bytes(script)
        print(f"batch script for job {id} written to {path}")
