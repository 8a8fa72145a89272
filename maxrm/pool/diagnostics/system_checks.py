"""The doctor's checks of a host's homes, its programs, and the permissions of maxrm's files."""

import grp
import os
import pwd
import shlex
import stat
from collections.abc import Iterator
from contextlib import suppress

from maxrm.model.pools.reports import Finding
from maxrm.model.programs import OptionalProgram
from maxrm.system.linux.mounts import mount_of


def passed(check: str, detail: str) -> Finding:
    return Finding(check=check, verdict="ok", detail=detail)


def home() -> Finding:
    folder = os.path.expanduser("~")
    kind, options = mount_of(folder)
    remedy = (
        "a key login gets no Kerberos ticket and unlocks no home; ask for an export without "
        "Kerberos (sec=sys), or submit from a folder that needs none"
    )
    try:
        os.listdir(folder)
    except OSError as error:
        detail = f"a key login cannot read {folder} ({error.strerror})"
        return Finding(check="home", verdict="problem", detail=detail, remedy=remedy)
    if kind in ("afs", "ecryptfs") or "sec=krb5" in options:
        detail = f"{folder} ({kind}) is open to key logins only while you are logged in otherwise"
        return Finding(check="home", verdict="warning", detail=detail, remedy=remedy)
    return passed("home", f"a key login can read {folder}")


def optional_programs(programs: list[OptionalProgram], whose: str = "it") -> Finding:
    """A missing one is no fault of the host, so the finding only has hints."""
    missing = [program for program in programs if not program.find()]
    if not missing:
        return passed("programs", f"{whose} has {', '.join(each.names[0] for each in programs)}")
    return Finding(
        check="programs",
        verdict="ok",
        detail=f"{whose} lacks {', '.join(each.names[0] for each in missing)}",
        remedy="\n".join(f"for {each.needed_for}, {each.how_to_get}" for each in missing),
    )


def _trusted_paths(python: str, package: str) -> Iterator[tuple[str, bool]]:
    """Each path that starting a job relies on, and whether it is read or only traversed."""
    for path in dict.fromkeys([python, os.path.realpath(python), os.path.realpath(package)]):
        above = [path]
        while above[-1] != "/":
            above.append(os.path.dirname(above[-1]))
        yield from ((part, False) for part in reversed(above))
    for folder, folders, files in os.walk(package):
        folders[:] = [name for name in folders if name != "__pycache__"]
        yield from ((path, True) for path in (folder, *(f"{folder}/{name}" for name in files)))


def _others_can_write(found: os.stat_result) -> bool:
    if stat.S_ISDIR(found.st_mode) and found.st_mode & stat.S_ISVTX:
        return False
    if found.st_mode & stat.S_IWGRP and found.st_gid != 0:
        with suppress(KeyError):
            group, owner = grp.getgrgid(found.st_gid), pwd.getpwuid(found.st_uid).pw_name
            if group.gr_name != owner or set(group.gr_mem) - {owner}:
                return True
    return bool(found.st_mode & stat.S_IWOTH)


def install(python: str, package: str) -> Finding:
    """Check the permissions of the pool's copy of maxrm, through which all users' jobs start."""
    closed = None
    for path, is_read in _trusted_paths(python, package):
        try:
            found = os.stat(path)
        except FileNotFoundError:
            continue
        if _others_can_write(found):
            detail = f"others can write {path}, and so run code as every user of the pool"
            remedy = f"chmod -R go-w {shlex.quote(path)}"
            remedy = remedy if is_read else remedy.replace(" -R", "", 1)
            return Finding(check="install", verdict="problem", detail=detail, remedy=remedy)
        needed = stat.S_IROTH if is_read else stat.S_IXOTH
        if closed is None and not found.st_mode & needed:
            closed = path, "-R o+rX" if is_read else "o+x"
    if closed is None:
        return passed("install", "all can read it, and no others can write it")
    return Finding(
        check="install",
        verdict="warning",
        detail=f"other users cannot read {closed[0]}, so their jobs cannot start",
        remedy=f"chmod {closed[1]} {shlex.quote(closed[0])}, or install maxrm where all can read",
    )
