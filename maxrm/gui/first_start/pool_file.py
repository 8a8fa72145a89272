"""Writes a pool file from a list of host names. This module needs no Qt."""

import re
from pathlib import Path
from xml.sax.saxutils import quoteattr

from maxrm.client import InvalidInput
from maxrm.model.options.host_ranges import parse_hosts
from maxrm.model.pools.config import EMBEDDED_NAME, MAX_HOSTS, NAME_PATTERN


def hosts_in(text: str) -> list[str]:
    """Names between spaces, commas, semicolons or lines; `#` begins a comment."""
    text = re.sub(r"#.*|[;\"'\ufeff]", " ", text).replace("\N{EN DASH}", "-")
    try:
        names = list(dict.fromkeys(parse_hosts(text))) if text.strip() else []
    except InvalidInput as error:
        raise InvalidInput(str(error), "hosts") from None
    if not 1 <= len(names) <= MAX_HOSTS:
        raise InvalidInput(f"name from 1 to {MAX_HOSTS:,} hosts, as ws01 or ws[01-20]", "hosts")
    for name in names:
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.:-]*", name):
            raise InvalidInput(
                f"{name[:80]!r} is not a host's name; a user or a port goes in ~/.ssh/config",
                "hosts",
            )
    return names


def write_pool_file(folder: Path, name: str, hosts: str) -> Path:
    """Write NAME.xml. A file of that name that says more than a list of hosts is never replaced."""
    if not re.fullmatch(NAME_PATTERN, name) or name == EMBEDDED_NAME:
        raise InvalidInput(f"use letters, digits and dashes, and not {EMBEDDED_NAME!r}", "name")
    lines = [f"  <host hostname={quoteattr(host)}/>\n" for host in hosts_in(hosts)]
    path, head, tail = folder / f"{name}.xml", f"<pool name={quoteattr(name)}>\n", "</pool>\n"
    plain = rf'{re.escape(head)}(  <host hostname="[^"]*"/>\n)*{tail}'
    if path.exists() and not re.fullmatch(plain, path.read_text("utf-8", "replace")):
        raise InvalidInput(
            f"{path} has been edited; change that pool under Admin, or choose another name", "name"
        )
    folder.mkdir(0o700, parents=True, exist_ok=True)
    path.write_text("".join([head, *lines, tail]), "utf-8")
    return path
