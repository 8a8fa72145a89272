"""A movable job, as dumps and restores need to know it, and what they save beside CRIU's files."""

import time
from typing import NamedTuple

from msgspec import Struct

from maxrm.migrate.images.manifest import HeldFile
from maxrm.migrate.resources import semaphores, system_v
from maxrm.migrate.resources.append_watcher import AppendWatcher, remove_evidence
from maxrm.migrate.resources.appends import AppendedFile
from maxrm.migrate.resources.libuv_rings import Ring, Rings
from maxrm.migrate.resources.semaphores import SemaphoreSet
from maxrm.migrate.resources.shared_memory import Detached
from maxrm.migrate.resources.system_v import SharedSegment
from maxrm.migrate.resources.tcp import Connections
from maxrm.migrate.resources.temporary import SHARED_FOLDERS, SavedFolder, SharedFolder
from maxrm.migrate.resources.watches import Watches
from maxrm.migrate.stdio import JobStdio
from maxrm.model.cpus import CpuNeeds
from maxrm.sandbox.freezer import Freezer, Pause
from maxrm.system.linux import cpu

RESOURCES_PART = "resources"

_COARSE_CLOCK_S = 0.02  # files are dated by a clock that lags the true one


class SavedResources(Struct):
    """What `resources/` and the freezer save in an image. Images of release 0.1.0 lack this."""

    pause: Pause
    has_stand_in: bool = False
    signal_masks: dict[int, int] = {}  # by thread
    shared_memory: list[Detached] = []
    segments: list[SharedSegment] = []
    semaphores: list[SemaphoreSet] = []
    rings: list[Ring] = []
    tcp: Connections | None = None
    listening: list[tuple[str, int]] = []
    outside_peers: tuple[str, ...] = ()
    folders: dict[str, SavedFolder] = {}
    locks_in_folders: list[HeldFile] = []
    cgroup_files: dict[str, bytes] = {}
    copied_bytes: int = 0
    appended: list[AppendedFile] = []
    has_opened_terminals: bool = False
    cpu: CpuNeeds | None = None
    nfs_deleted: dict[str, str] = {}  # the part that holds each file, by its path


class Folders(NamedTuple):
    """Each has the same path on every host. No link may lead to the first three."""

    state: str  # maxrm's own, which holds the next two
    tmpdir: str  # the job's TMPDIR
    workspace: str  # what a restore puts beside the job: its private /tmp, and copies of libraries
    evidence: str  # for `append_watcher`


class MovableJob:
    """Make it in a child of `namespaces.fork_init`, before the job is started or restored."""

    def __init__(
        self, id: str, attempt: int, folders: Folders, stdio: JobStdio, freezer: Freezer
    ) -> None:
        self.id = id
        self.leader = 0  # its first process
        self.pool_account = ""  # whose CRIU it may use
        self.cpu_needs = CpuNeeds(cpu.flags())
        self.folders = folders
        self.stdio = stdio
        self.freezer = freezer
        self.watches = Watches()
        self.rings = Rings()
        self.appends = AppendWatcher(folders.evidence, id, attempt)
        self.shared_folders = [SharedFolder(path, folders.workspace) for path in SHARED_FOLDERS]
        self.copied_bytes = 0  # of mapped files that a dump copied into its memory
        self.last_saved: SavedResources | None = None
        self._started = time.time(), time.clock_gettime(time.CLOCK_BOOTTIME)

    @property
    def started_at(self) -> float:
        """When this attempt began, or earlier if the wall clock has been set back since."""
        wall, boot = self._started
        age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - boot
        return min(wall, time.time() - age_s) - _COARSE_CLOCK_S

    @property
    def copies_folder(self) -> str:
        return f"{self.folders.workspace}/copies"

    def as_seen_by_job(self, path: str) -> str:
        for folder in self.shared_folders:
            path = folder.as_seen_by_job(path)
        return path

    def leave_host(self) -> None:
        """Clean up after a job that has no process left here, and goes on from its last image."""
        for folder in self.shared_folders:
            folder.remove_left_behind()
        if self.last_saved:
            system_v.remove_left_behind(self.last_saved.segments)
            semaphores.remove_left_behind(self.last_saved.semaphores)

    def end(self) -> None:
        """Clean up after a job that has ended for good. Raises OSError."""
        if self.appends.is_used:
            remove_evidence(self.folders.evidence, self.id)
        for folder in self.shared_folders:
            folder.hand_over(excluded={self.folders.state})
