"""Points TMPDIR, and the other names that scripts have for scratch space, at a usable folder."""

import os
from contextlib import suppress

from maxrm.wire.messages.orders import Launch

_SCRATCH_NAMES = {
    "slurm": (b"SLURM_TMPDIR",),
    "pbs": (b"PBS_JOBFS",),
    "condor": (b"_CONDOR_SCRATCH_DIR",),
}
_ALIASES = (b"TMP", b"TEMP", b"TEMPDIR")
_HOST_LOCAL = (b"/tmp/", b"/var/tmp/")


def point_at(folder: str, environment: dict[bytes, bytes], launch: Launch, movable: bool) -> None:
    """Set the variables to `folder`, but keep a usable value of the user's. Raises OSError."""

    def keeps(name: bytes) -> bool:
        if not (chosen := environment.get(name)):
            return False
        path = os.path.join(os.fsencode(launch.folder), chosen)
        given = name.decode() in launch.variables
        if not given and (os.path.normpath(path) + b"/").startswith(_HOST_LOCAL):
            return not movable and _is_usable(path)  # a move would leave its files behind
        if name not in _ALIASES:
            with suppress(OSError):  # as in Slurm, a missing folder is made if it can be
                (os.makedirs if given else os.mkdir)(path, 0o700)
        return _is_usable(path)

    if not os.path.isdir(folder):
        os.makedirs(folder, 0o700, exist_ok=True)
    own = os.fsencode(folder)
    if "MAXRM_SCRATCH" in launch.variables:  # an Executor's worker asks where to put its socket
        environment[b"MAXRM_SCRATCH"] = own
    for name in (b"TMPDIR", *_SCRATCH_NAMES.get(launch.dialect or "", ())):
        if not keeps(name):
            # HTCondor's scratch folder is the one that holds the files that were transferred.
            staged = name == b"_CONDOR_SCRATCH_DIR" and launch.spool
            environment[name] = os.fsencode(launch.folder) if staged else own
    for name in _ALIASES:
        # Scripts also use these names for other things, such as a temperature.
        inherited_path = environment.get(name, b"")[:1] == b"/"
        inherited_path &= name.decode() not in launch.variables
        if inherited_path and not keeps(name) and not os.path.isfile(environment[name]):
            environment[name] = environment[b"TMPDIR"]
        elif launch.dialect == "condor" and name != b"TEMPDIR":
            environment.setdefault(name, environment[b"TMPDIR"])


def _is_usable(folder: bytes) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)
