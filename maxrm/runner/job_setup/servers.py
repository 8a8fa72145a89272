"""Gives a job the server that `attach` shows: a display of its own, or JupyterLab's.

The server is part of the job, and so moves with it. It listens only on a Unix socket in the job's
scratch folder, which nobody else can reach.
"""

import os
import struct

from maxrm.model.programs import VNC_SERVER, WINDOW_MANAGER, OptionalProgram
from maxrm.wire.messages.terminal import SERVER_SOCKET, SERVER_TOKEN
from maxrm.wire.stored import write_atomically

# The display's number must be free on every host that the job will move to.
_DISPLAYS = range(100_000, 1_000_000_000)
_ANY_HOST = 0xFFFF  # the family of a cookie that holds whatever the host is called

# Its arguments are the folder, the X server, the window manager, and the job's command.
_WITH_DISPLAY = f"""
folder=$1 server=$2 manager=$3; shift 3
rm -f "$folder/maxrm-ready"; mkfifo "$folder/maxrm-ready"
"$server" "$DISPLAY" -auth "$XAUTHORITY" -nolisten tcp -nolisten unix -displayfd 3 \\
    -rfbport -1 -rfbunixpath "$folder/{SERVER_SOCKET}" -SecurityTypes None -AlwaysShared \\
    -geometry 1280x800 -depth 24 -desktop "maxrm job $MAXRM_JOB_ID" \\
    3>"$folder/maxrm-ready" >"$folder/maxrm-display.log" 2>&1 </dev/null &
helpers=$!
read -r _ <"$folder/maxrm-ready" || {{ cat "$folder/maxrm-display.log" >&2; exit 125; }}
XDG_CACHE_HOME=$folder "$manager" --sm-disable --config-file "$folder/maxrm-windows.xml" \\
    --startup echo >"$folder/maxrm-ready" 2>/dev/null </dev/null &
helpers="$! $helpers"
read -r _ <"$folder/maxrm-ready"  # a window that is there before its manager gets no focus
"$@"
status=$?
kill $helpers 2>/dev/null; wait
exit $status
"""
# A program's main windows fill the viewer's, and so follow its size.
_WINDOWS = b"""<openbox_config xmlns="http://openbox.org/3.4/rc">
<desktops><number>1</number></desktops>
<applications><application type="normal"><maximized>yes</maximized></application></applications>
</openbox_config>
"""


class ServerMissing(Exception):
    """Its message has words to follow the name of the host."""


def variables(serves: str, folder: str) -> dict[str, str]:
    """What the job's programs need in order to find its server, once `prepare` has run."""
    if serves == "jupyter":
        return {"JUPYTER_TOKEN_FILE": f"{folder}/{SERVER_TOKEN}"}
    if serves == "desktop":
        with open(f"{folder}/maxrm-display") as file:
            own = {"DISPLAY": file.read(), "XAUTHORITY": f"{folder}/maxrm-cookie"}
        return own | {"QT_QPA_PLATFORM": "xcb", "GDK_BACKEND": "x11", "SDL_VIDEODRIVER": "x11"}
    return {}


def prepare(serves: str, folder: str, words: list[str], path: str) -> list[str]:
    """Write the server's files, and return the command that runs the job with it."""
    if serves == "jupyter":
        _write(f"{folder}/{SERVER_TOKEN}", os.urandom(24).hex().encode())
        # Jupyter refuses a socket if the user's settings name a port other than its usual one.
        listening = [f"--sock={folder}/{SERVER_SOCKET}", "--port=8888", "--no-browser"]
        return [*words, *listening, *["--allow-root"] * (os.geteuid() == 0)]
    programs = [_find(program, path) for program in (VNC_SERVER, WINDOW_MANAGER)]
    number = b"%d" % _DISPLAYS[int.from_bytes(os.urandom(6), "big") % len(_DISPLAYS)]
    fields = (b"", number, b"MIT-MAGIC-COOKIE-1", os.urandom(16))
    cookie = b"".join(struct.pack(">H", len(field)) + field for field in fields)
    _write(f"{folder}/maxrm-cookie", struct.pack(">H", _ANY_HOST) + cookie)
    _write(f"{folder}/maxrm-display", b":" + number)
    _write(f"{folder}/maxrm-windows.xml", _WINDOWS)
    return ["/bin/sh", "-c", _WITH_DISPLAY, "desktop", folder, *programs, *words]


def _find(program: OptionalProgram, path: str) -> str:
    if found := program.find(path):
        return found
    raise ServerMissing(program.absence)


def _write(path: str, content: bytes) -> None:
    write_atomically(path, content, sync=False)
