#!/usr/bin/env python3
# needs: python3 (a memfd that two processes map, and a sealed one)
import fcntl
import hashlib
import mmap
import os
import time

table = os.memfd_create("table", os.MFD_ALLOW_SEALING)
os.write(table, bytes(n * n % 251 for n in range(120)))
fcntl.fcntl(table, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK)
results = os.memfd_create("results")
os.ftruncate(results, 4096)
mapped = mmap.mmap(results, 4096)
if os.fork() == 0:
    for step in range(120):
        mapped[step + 1] = (mapped[step] * 7 + os.pread(table, 1, step)[0]) % 251
        time.sleep(0.1)
    os._exit(0)
print("READY", flush=True)
status = os.wait()[1]
# The mapping and the descriptor must still show the child's writes.
digest = hashlib.sha256(mapped[:] + os.pread(results, 4096, 0)).hexdigest()[:16]
print("CHECKSUM", digest, status, fcntl.fcntl(table, fcntl.F_GET_SEALS))
