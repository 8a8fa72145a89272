"""Reads a pool file, such as resources.xml."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from maxrm.formats import pool_file_values as read
from maxrm.formats.pool_file_xml import MAX_BYTES, Element, PoolFileError, parse_xml
from maxrm.model.cpus import parse_baseline
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flag_values import parse_interval
from maxrm.model.pools.config import (
    MAX_HOSTS,
    ClusterConfig,
    GroupConfig,
    HostConfig,
    OwnerConfig,
    PoolConfig,
    QueueConfig,
    UserLimits,
)

Check = Callable[[PoolConfig], object]
_Attributes = dict[str, tuple[str, Callable[[str], Any]]]  # to the field that each sets

_HOST: _Attributes = {
    "hostname": ("name", read.host_names),
    "ip": ("ip", read.ip),
    "os": ("os", read.system),
    "release": ("release", read.text),
    "arch": ("arch", read.word),
    "cpus": ("cpus", read.whole(1, 65_536)),
    "memory": ("memory_mib", read.size),
    "speed": ("speed", read.positive),
    "gpus": ("gpus", read.whole(0, 1024)),
    "mac": ("mac", read.mac),
    "tags": ("tags", read.tags),
    "dedicated": ("dedicated", read.flag),
    "owner": ("owner", read.word),
    "department": ("department", read.text),
    "rate": ("rate", read.amount),
}
_GROUP: _Attributes = {
    "name": ("name", read.text),
    "users": ("users", read.words),
    "share": ("share", read.positive),
    "budget": ("budget", read.amount),
    "rate": ("rate", read.amount),
}
_ROOT: _Attributes = {
    "name": ("name", read.pool_name),
    "port": ("port", read.whole(1024, 65_000)),
}
_ELEMENTS: dict[str, _Attributes] = {
    "host": _HOST,
    "scheduler": {"host": ("host", read.host_names)},
    "owner": {
        "idle": ("idle_s", read.duration),
        "grace": ("grace_s", read.duration),
        "cpu": ("cpu_percent", read.load_threshold),
        "open-patterns": ("open_patterns", read.flag),
    },
    "jobs": {
        "lease": ("lease_s", read.period),
        "confine-cpus": ("confine_cpus", read.flag),
        "cpu-baseline": ("cpu_baseline", parse_baseline),
        "detached-idle": ("detached_idle_s", parse_interval),
    },
    "state": {
        "dir": ("state_dir", read.path),
        "images": ("image_cap_mib", read.size),
        "etcd": ("etcd_quota_mib", read.etcd_quota),
    },
    "placement": {"policy": ("policy", read.word)},
    "priority": {"half-life": ("half_life_s", read.period)},
    "monitor": {
        "by": ("monitor_by", lambda v: tuple(map(read.choice("release", "cpus"), read.words(v))))
    },
    "etcd": {
        "endpoints": ("etcd_endpoints", read.endpoints),
        "ca": ("etcd_ca", read.path),
        "cert": ("etcd_cert", read.path),
        "key": ("etcd_key", read.path),
    },
    "accounting": {"rate": ("rate", read.amount), "currency": ("currency", read.text)},
    "power": {
        "reboot": ("reboot_command", read.command),
        "wake-on-lan": ("wake_on_lan", read.flag),
    },
    "admin": {"user": ("user", read.words)},
    "group": _GROUP,
    "department": _GROUP,
    "queue": {
        "name": ("name", read.word),
        "policy": ("policy", read.word),
        "hosts": ("hosts", read.host_names),
        "users": ("users", read.words),
        "priority": ("priority", read.whole(-1_000_000, 1_000_000)),
        "best-effort": ("best_effort", read.flag),
        "urgent": ("urgent", read.flag),
        "max-time": ("max_time_s", read.period),
        "max-cpus": ("max_cpus", read.whole(1)),
        "max-user-cpus": ("max_user_cpus", read.whole(1)),
    },
    "resource": {"name": ("name", read.word), "count": ("count", read.whole(0, 10**9))},
    "limits": {
        "user": ("user", read.word),
        "share": ("share", read.positive),
        "soft-cpus": ("soft_cpus", read.whole(0)),
        "hard-cpus": ("hard_cpus", read.whole(0)),
        "max-jobs": ("max_jobs", read.whole(0)),
        "max-environments": ("max_environments_mib", read.size),
        "max-reservations": ("max_reservations", read.whole(0)),
        "max-reserved-hours": ("max_reserved_hours", read.amount),
    },
    "cluster": {
        "name": ("name", read.word),
        "kind": ("kind", read.choice("slurm")),
        "login": ("login", read.login),
        "partition": ("partition", read.word),
        "overflow-after": ("overflow_after_s", read.duration),
        "rate": ("rate", read.amount),
    },
}
_REQUIRED = {
    "host": ("hostname",),
    "scheduler": ("host",),
    "etcd": ("endpoints",),
    "admin": ("user",),
    "group": ("name",),
    "department": ("name",),
    "queue": ("name",),
    "resource": ("name", "count"),
    "cluster": ("name", "kind", "login"),
}
_WEIGHTS = {"placement": "weights", "priority": "priority_weights"}  # their other attributes
_MAX_QUEUES = 100
_WRAPPERS = ("hosts", "resources")


def read_pool_file(path: str, check_policies: Check | None = None) -> PoolConfig:
    """Raises InvalidInput, which names the file and the line.

    `check_policies` is called if the file names a policy or a weight. The `field` of its
    InvalidInput is the name that it does not know.
    """
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidInput(
            f"cannot read the pool file {path}: {error.strerror}; the least that one holds is "
            '<pool name="lab"><host hostname="ws[01-03]"/></pool>'
        ) from None
    try:
        return _PoolFileReader(parse_xml(data)).config(check_policies)
    except PoolFileError as error:
        raise InvalidInput(f"{os.fspath(path)}, line {error.line}: {error}") from None


def _fields(element: Element, attributes: _Attributes) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in element.values.items():
        line = element.lines[key]
        if key not in attributes and element.name not in _WEIGHTS:
            advice = read.suggestion(key, attributes)
            raise PoolFileError(line, f"<{element.name}> has no attribute {key}; {advice}")
        try:
            if key in attributes:
                fields[attributes[key][0]] = attributes[key][1](value)
            elif (advice := read.suggestion(key, attributes)).endswith("?"):
                raise InvalidInput(advice)
            else:
                weights = fields.setdefault(_WEIGHTS[element.name], {})
                weights[key.replace("-", "_")] = read.amount(value)
        except InvalidInput as error:
            raise PoolFileError(line, f"{key} of <{element.name}>: {error}") from None
    for key in _REQUIRED.get(element.name, ()):
        if key not in element.values and "hostname" not in element.values:
            raise PoolFileError(element.line, f'<{element.name}> needs {key}="..."')
    return fields


def _flattened(parent: Element) -> Iterator[Element]:
    for element in parent.children:
        gathers = element.name in _WRAPPERS or (element.children and element.name not in _ELEMENTS)
        if gathers and not element.values:
            yield from _flattened(element)
        elif element.children:
            inner = element.children[0]
            if element.name not in _ELEMENTS and "hostname" not in element.values:
                advice = "an element that only gathers hosts takes none; put them on the hosts"
                raise PoolFileError(element.line, f"<{element.name}> has attributes, but {advice}")
            raise PoolFileError(
                inner.line,
                f"<{inner.name}> cannot be inside <{element.name}>; close that with /> first",
            )
        else:
            yield element


def _unknown(element: Element) -> PoolFileError:
    for key in element.values:
        if read.suggestion(key, ["hostname"]).endswith("?") and key not in ("name", "host"):
            message = f"<{element.name}> has no attribute {key}; did you mean hostname?"
            return PoolFileError(element.lines[key], message)
    advice = read.suggestion(element.name, _ELEMENTS)
    if not advice.endswith("?"):
        advice = f'a host needs hostname="...", and for anything else {advice}'
    return PoolFileError(element.line, f"there is no element <{element.name}>; {advice}")


class _PoolFileReader:
    def __init__(self, root: Element) -> None:
        self._root = root
        self._settings: dict[str, Any] = {"name": "pool"}
        self._owner: dict[str, Any] = {}
        self._hosts: dict[str, HostConfig] = {}  # by name in lower case
        self._schedulers: list[tuple[str, int]] = []
        self._lists: dict[str, list[Any]] = {
            name: [] for name in ("admins", "groups", "queues", "limits", "clusters")
        }
        self._lines: dict[tuple[str, str], int] = {}  # of each thing that may appear only once
        self._policy_lines: dict[str, int] = {}

    def config(self, check_policies: Check | None) -> PoolConfig:
        if "hostname" in self._root.values:
            elements = _flattened(Element("", 0, children=[self._root]))
        else:
            self._settings |= _fields(self._root, _ROOT)
            elements = _flattened(self._root)
        for element in elements:
            self._add_element(element)
        if not self._hosts:
            raise PoolFileError(
                self._root.line, 'the pool has no host; add <host hostname="ws01"/>'
            )
        schedulers = [self._host_called(name, line) for name, line in self._schedulers]
        self._lists["queues"] = [self._resolved(queue) for queue in self._lists["queues"]]
        hosts = tuple(self._hosts.values())
        config = PoolConfig(
            hosts=hosts,
            schedulers=tuple(schedulers) or (hosts[0].name,),
            owner=OwnerConfig(**self._owner),
            **self._settings,
            **{name: tuple(items) for name, items in self._lists.items()},  # type: ignore[arg-type]
        )
        if check_policies and self._policy_lines:
            try:
                check_policies(config)
            except InvalidInput as error:
                line = self._policy_lines.get(error.field or "", min(self._policy_lines.values()))
                raise PoolFileError(line, str(error)) from None
        return config

    def _require_unique(self, kind: str, name: str, line: int) -> None:
        if first := self._lines.get((kind, name.lower())):
            raise PoolFileError(line, f"{kind} {name} is also on line {first}; keep one of them")
        # An attempt names its cluster in the place of a host, so their names must differ.
        rival = {"host": "cluster", "cluster": "host"}.get(kind, "")
        if first := self._lines.get((rival, name.lower())):
            raise PoolFileError(
                line, f"{name} is the name of the {rival} on line {first}; rename one"
            )
        if kind == "cluster" and not all(c.isascii() and (c.isalnum() or c in "._-") for c in name):
            raise PoolFileError(
                line, f"{name!r} cannot name a cluster; use letters, digits, . _ or -"
            )
        self._lines[kind, name.lower()] = line

    def _add_element(self, element: Element) -> None:
        if "hostname" in element.values or element.name == "host":
            self._add_host(element)
            return
        if element.name not in _ELEMENTS:
            raise _unknown(element)
        kind, line = element.name, element.line
        fields = _fields(element, _ELEMENTS[kind])
        if "policy" in fields:
            self._policy_lines.setdefault(fields["policy"], element.lines["policy"])
        for name in fields.get(_WEIGHTS.get(kind, ""), ()):
            self._policy_lines[name] = element.lines[name.replace("_", "-")]
        if kind == "scheduler":
            self._add_schedulers(fields["host"], line)
        elif kind == "resource":
            self._require_unique(kind, fields["name"], line)
            self._settings.setdefault("resources", {})[fields["name"].lower()] = fields["count"]
        elif kind == "admin":
            self._lists["admins"] += fields["user"]
        elif kind in ("group", "department", "queue", "cluster", "limits"):
            self._add_entry("group" if kind == "department" else kind, fields, line)
        elif kind in _WEIGHTS:
            self._require_unique("the element", f"<{kind}>", line)
            self._settings |= fields
        else:
            for key in element.values:
                self._require_unique("the setting", f"<{kind} {key}>", line)
            (self._owner if kind == "owner" else self._settings).update(fields)

    def _add_schedulers(self, names: tuple[str, ...], line: int) -> None:
        for name in names:
            self._require_unique("scheduler", name, line)
            self._schedulers.append((name, line))

    def _add_entry(self, kind: str, fields: dict[str, Any], line: int) -> None:
        if kind == "limits":
            self._require_unique("the limits of", fields.get("user", "all users"), line)
            if fields.get("soft_cpus", 0) > fields.get("hard_cpus", float("inf")):
                raise PoolFileError(line, "soft-cpus is above hard-cpus; swap them")
            self._lists["limits"].append(UserLimits(**fields))
            return
        self._require_unique(kind, fields["name"], line)
        if kind == "queue" and len(self._lists["queues"]) >= _MAX_QUEUES:
            raise PoolFileError(line, f"the pool is over the limit of {_MAX_QUEUES} queues")
        if fields.get("urgent") and fields.get("best_effort"):
            raise PoolFileError(line, "a queue cannot be both urgent and best-effort; choose one")
        make = {"group": GroupConfig, "queue": QueueConfig, "cluster": ClusterConfig}[kind]
        self._lists[f"{kind}s"].append(make(**fields))

    def _add_host(self, element: Element) -> None:
        fields = _fields(element, _HOST)
        names = fields.pop("name")
        if len(names) > 1 and (single := next((k for k in ("ip", "mac") if k in fields), None)):
            message = f"{len(names)} hosts cannot share one {single}; give each its own line"
            raise PoolFileError(element.lines[single], message)
        if len(self._hosts) + len(names) > MAX_HOSTS:
            raise PoolFileError(element.line, f"the pool is over the limit of {MAX_HOSTS} hosts")
        if "os" in fields:
            fields["os"], release = fields["os"]
            fields.setdefault("release", release)
        own_tag = () if element.name == "host" else (element.name,)
        fields["tags"] = tuple(dict.fromkeys(own_tag + fields.get("tags", ())))
        for name in names:
            self._require_unique("host", name, element.line)
            self._hosts[name.lower()] = HostConfig(name=name, **fields)
        if element.name == "scheduler":
            self._add_schedulers(names, element.line)

    def _host_called(self, name: str, line: int) -> str:
        if name.lower() not in self._hosts:
            advice = read.suggestion(name, self._hosts)
            raise PoolFileError(line, f"the scheduler {name} is not a <host> of the pool; {advice}")
        return self._hosts[name.lower()].name

    def _resolved(self, queue: QueueConfig) -> QueueConfig:
        """The queue, with its hosts and tags spelled as the pool spells them."""
        if not queue.hosts:
            return queue
        tag_lists = {id(host.tags): host.tags for host in self._hosts.values()}  # ranges share one
        known = {tag: tag for tags in tag_lists.values() for tag in tags}
        known |= {key: host.name for key, host in self._hosts.items()}
        for name in queue.hosts:
            if name.lower() not in known:
                raise PoolFileError(
                    self._lines["queue", queue.name.lower()],
                    f"{name} is neither a host nor a tag; {read.suggestion(name, known)}",
                )
        return replace(queue, hosts=tuple(known[name.lower()] for name in queue.hosts))
