"""Registers as a supervisor does, runs a command, and prints each verdict with its time.

Arguments: POOL_ID UID JOB CPUS [COMMAND...]. A line on stdin says Ready, and its end leaves.
"""

import json
import os
import select
import subprocess
import sys
import time

from msgspec.structs import asdict

from maxrm.wire.messages import owner
from maxrm.wire.transport.frames import FrameReader, frame

pool_id, uid, job, cpus, *command = sys.argv[1:]
while (link := owner.connect(pool_id, int(uid))) is None:
    time.sleep(0.05)
link.sendall(frame(owner.RegisterGuest(job, "sweep", os.getpid(), cpus=int(cpus))))
if command:
    subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.stderr)
reader = FrameReader(owner.Verdict)
while True:
    if link in select.select([link, 0], [], [])[0]:
        if not (data := link.recv(4096)):
            break
        for verdict in reader.feed(data):
            print(json.dumps(asdict(verdict) | {"at": time.monotonic()}), flush=True)
    elif os.read(0, 100):
        link.sendall(frame(owner.Ready()))
    else:
        break
os.killpg(0, 9)
