"""Opens deleted files that a job has mapped, for its supervisor.

The kernel allows that only with CAP_CHECKPOINT_RESTORE outside every user namespace, so it is
done by this one process, and neither supervisors nor jobs ever hold the capability. It runs as a
script, reads requests on stdin, and ends when the runner and its last supervisor have.
"""

import os
import socket
from contextlib import suppress


def serve(requests: socket.socket) -> None:
    """A request is an address range, with the job's map_files folder and a socket to answer on."""
    while True:
        name, fds, _, _ = socket.recv_fds(requests, 64, 2)
        if not name:
            return
        folder, reply = fds
        with socket.socket(fileno=reply) as answer, suppress(OSError):
            file = os.open(name, os.O_PATH, dir_fd=folder)
            try:
                socket.send_fds(answer, [b"."], [file])
            finally:
                os.close(file)
        os.close(folder)


if __name__ == "__main__" and os.fork() == 0:
    serve(socket.socket(fileno=0))
