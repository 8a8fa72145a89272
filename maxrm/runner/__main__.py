"""`python -m maxrm.runner [--stop] POOL_ID [STATE_ROOT]`, with the link on stdin and stdout.

With --stop, or as a forced command entered with the word `stop`, it instead ends the runner and
its jobs, and removes their files.
"""

import os
import sys

from maxrm.model.errors import MaxrmError
from maxrm.runner.daemon import attach
from maxrm.runner.layout import Layout
from maxrm.wire.folders import state_folder, state_path


def main(arguments: list[str]) -> int:
    stop = "--stop" in arguments or os.environ.get("SSH_ORIGINAL_COMMAND") == "stop"
    words = [word for word in arguments if word != "--stop"]
    if not 1 <= len(words) <= 2 or words[0].startswith("-"):
        print("usage: python -m maxrm.runner [--stop] POOL_ID [STATE_ROOT]", file=sys.stderr)
        return 2
    pool_id = words[0]
    root = os.path.abspath(words[1]) if words[1:] and words[1] else None
    try:
        if not stop or os.path.exists(state_path(pool_id, root)):
            attach.attach_login(pool_id, Layout(state_folder(pool_id, root)), stop=stop)
    except MaxrmError as error:
        print(f"maxrm runner: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        folder = state_path(pool_id, root)
        print(f"maxrm runner: cannot work in {folder}: {error.strerror}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
