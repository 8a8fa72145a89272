"""`python -m maxrm.runner [--stop] POOL_ID [STATE_ROOT]`, with the link on stdin and stdout.

With --stop, or as a forced command entered with the word `stop`, it instead ends the runner and
its jobs, and removes their files. With --keep-saved-work, images and staged files stay. The forced
command reads that flag from its input, since 0.1.0 knows no other word than `stop`.
"""

import os
import sys
from contextlib import suppress

from maxrm.model.errors import MaxrmError
from maxrm.runner.daemon import attach
from maxrm.runner.layout import Layout
from maxrm.sandbox import apparmor
from maxrm.system.linux.files import remove_folder
from maxrm.wire.folders import state_folder, state_path
from maxrm.wire.messages.link import KEEP_SAVED_WORK


def main(arguments: list[str]) -> int:
    stop, keep = "--stop" in arguments, KEEP_SAVED_WORK in arguments
    if not stop and os.environ.get("SSH_ORIGINAL_COMMAND") == "stop":
        stop, keep = True, sys.stdin.buffer.read() == KEEP_SAVED_WORK.encode()
    words = [word for word in arguments if word not in ("--stop", KEEP_SAVED_WORK)]
    if not 1 <= len(words) <= 2 or words[0].startswith("-"):
        print("usage: python -m maxrm.runner [--stop] POOL_ID [STATE_ROOT]", file=sys.stderr)
        return 2
    pool_id = words[0]
    root = os.path.abspath(words[1]) if words[1:] and words[1] else None
    try:
        if not stop:
            attach.attach_login(pool_id, Layout(state_folder(pool_id, root)), stop=False)
        elif os.path.exists(state_path(pool_id, root)):
            _stop(pool_id, Layout(state_folder(pool_id, root)), keep_saved_work=keep)
    except MaxrmError as error:
        print(f"maxrm runner: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        folder = state_path(pool_id, root)
        print(f"maxrm runner: cannot work in {folder}: {error.strerror}", file=sys.stderr)
        return 1
    return 0


def _stop(pool_id: str, layout: Layout, *, keep_saved_work: bool) -> None:
    attach.attach_login(pool_id, layout, stop=True)
    if not keep_saved_work:
        remove_folder(layout.images)
        remove_folder(layout.staging)
    for folder in (layout.images, layout.staging, layout.state, layout.users_folder):
        with suppress(OSError):  # saved work, or the files of other services, may be there
            os.rmdir(folder)


if __name__ == "__main__":
    apparmor.enter_profile()
    sys.exit(main(sys.argv[1:]))
