"""A restored job's private /tmp or /dev/shm. Links in it lead to what the host's folder holds."""

import os
from collections.abc import Collection
from contextlib import suppress

from maxrm.system.linux import libc


class PrivateFolder:
    """Fill `files`, then call `mount`. Only the caller's mount namespace sees the result."""

    def __init__(self, path: str, workspace: str, *, in_memory: bool) -> None:
        """`path` is the folder to stand in for, and `workspace` one that nothing else uses."""
        self.path = path
        self.files = f"{workspace}/files"
        self.hosts_own = f"{workspace}/host"  # where the host's folder is, once it is covered
        self.is_mounted = False
        self._in_memory = in_memory

    def make(self) -> None:
        for folder in (self.files, self.hosts_own):
            os.makedirs(folder, 0o700, exist_ok=True)
        if self._in_memory:
            libc.mount(b"tmpfs", self.files, libc.MS_NOSUID | libc.MS_NODEV)

    def mount(self, hidden: Collection[str], kept: str) -> None:
        """Cover the host's folder. What it holds gets a link, unless its name is `hidden`.

        The folder `kept` stays at its own path, even if it lies below the one that is covered.
        """
        libc.bind_mount(self.path, self.hosts_own)
        if kept.startswith(f"{self.path}/"):
            place = self.files + kept.removeprefix(self.path)
            os.makedirs(place, 0o700, exist_ok=True)
            libc.bind_mount(kept, place)
        self._link("", hidden, kept)
        os.chmod(self.files, 0o1777)
        libc.bind_mount(self.files, self.path)
        self.is_mounted = True

    def is_link_to_host(self, path: str) -> bool:
        return os.path.islink(path) and os.readlink(path).startswith(f"{self.hosts_own}/")

    def _link(self, folder: str, hidden: Collection[str], kept: str) -> None:
        """A folder that both sides have is merged."""
        with suppress(PermissionError), os.scandir(os.path.join(self.hosts_own, folder)) as entries:
            for entry in entries:
                name = os.path.join(folder, entry.name)
                ours = os.path.join(self.files, name)
                if not os.path.lexists(ours):
                    if name not in hidden:
                        os.symlink(entry.path, ours)
                elif (
                    entry.is_dir(follow_symlinks=False)
                    and os.path.isdir(ours)
                    and not os.path.islink(ours)
                    and os.path.join(self.path, name) != kept
                ):
                    self._link(name, hidden, kept)
