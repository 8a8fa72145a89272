"""Edits the file of a pool that the caller runs, says what would change, and applies it."""

import difflib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import asdict

from maxrm.client.management.lifecycle import bring_up, check_pool_file
from maxrm.formats.pool_file_editing import PoolFileText
from maxrm.formats.pool_file_xml import decode_xml
from maxrm.model.errors import InvalidInput, MaxrmError, NotAllowed, Refused
from maxrm.model.options.host_ranges import format_hosts
from maxrm.model.pools.config import PoolConfig
from maxrm.model.pools.reports import PoolReport
from maxrm.pool.ssh.routes import ConfirmKeys
from maxrm.pool.state.record_files import find_record
from maxrm.wire.stored import atomic_writer

# How each of the owners' rules is told, by its attribute and its field.
_RULES = {
    ("idle", "idle_s"): "The time before a desktop is lent",
    ("grace", "grace_s"): "The time before guests leave",
    ("cpu", "cpu_percent"): "The load that counts as an owner",
    ("open-patterns", "open_patterns"): "Whether all users see when owners are usually there",
}


class PoolEditor:
    """`file` is the text as edited so far. Nothing is written before `apply`."""

    def __init__(self, pool: str) -> None:
        record = find_record(pool)
        if record is None or not record.source:
            raise NotAllowed(
                f"you have no file of the pool {pool}; only whoever ran 'maxrm up' can edit it"
            )
        self.path, self._boot, self._running = record.source, record.boot, record.config
        self._stored = Path(self.path).read_bytes()
        self._on_disk = self._config = check_pool_file(self.path)
        self._original = decode_xml(self._stored)
        self.file = PoolFileText(self._original)

    def edit(self, change: Callable[[PoolFileText], object]) -> None:
        """Make a change, unless the file would then be invalid. That raises InvalidInput."""
        edited = PoolFileText(self.file.text)
        change(edited)
        with tempfile.NamedTemporaryFile() as draft:
            draft.write(edited.text.encode())
            draft.flush()
            try:
                self._config = check_pool_file(draft.name)
            except InvalidInput as error:
                cause = str(error).removeprefix(draft.name).partition(": ")[2]
                raise InvalidInput(cause or str(error), error.field) from None
        self.file = edited

    def changes(self) -> list[str]:
        """How the running pool would change, in sentences."""
        old, new = self._running, self._config
        before, after = ({host.name: host for host in each.hosts} for each in (old, new))
        groups = {
            "Added: {}.": [name for name in after if name not in before],
            "Removed: {}. Jobs there are stopped.": [name for name in before if name not in after],
            "Changed: {}.": [
                name for name in after if before.get(name, after[name]) != after[name]
            ],
        }
        told = [text.format(format_hosts(names)) for text, names in groups.items() if names]
        if new.schedulers != self._on_disk.schedulers:
            told.append(f"The scheduler moves to {new.schedulers[0]}.")
        rules = self.file.owner_rules()
        for (attribute, field), what in _RULES.items():
            if getattr(old.owner, field) != getattr(new.owner, field):
                told.append(f"{what} becomes {rules.get(attribute, 'the default')}.")
        if _other_settings(old) != _other_settings(new):
            told.append("Other settings were changed in the file, and are applied too.")
        return told

    def difference(self) -> str:
        """The changed lines of the file, with - before the old and + before the new."""
        lines = difflib.unified_diff(self._original.splitlines(), self.file.text.splitlines(), n=0)
        return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))

    def apply(self, confirm_keys: ConfirmKeys, progress: Callable[[str], None]) -> PoolReport:
        """Save the file and run `up` on it. If that is refused, the file is as it was."""
        if Path(self.path).read_bytes() != self._stored:
            raise Refused(
                f"{self.path} has been changed meanwhile; discard your changes to read it"
            )
        known = {host.name for host in self._running.hosts}
        self._write(self.file.text.encode())
        try:
            return bring_up(
                self.path,
                install=any(host.name not in known for host in self._config.hosts),
                boot=self._boot,
                confirm_keys=confirm_keys,
                progress=progress,
            )
        except MaxrmError:
            self._write(self._stored)
            raise

    def _write(self, data: bytes) -> None:
        path = os.path.realpath(self.path)
        with atomic_writer(path) as file:
            file.write(data)
            os.fchmod(file.fileno(), os.stat(path).st_mode)


def _other_settings(config: PoolConfig) -> dict[str, object]:
    return {k: v for k, v in asdict(config).items() if k not in ("hosts", "owner", "schedulers")}
