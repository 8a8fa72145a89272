#!/usr/bin/env python3
# needs: python3 (multiprocessing with spawn, shared_memory, a lock and a barrier)
import hashlib
import multiprocessing
import time
from multiprocessing.shared_memory import SharedMemory


def work(name, rank, lock, barrier):
    """Each step reads what the other worker wrote in the step before."""
    memory = SharedMemory(name)
    for step in range(120):
        theirs = memory.buf[2 * step + 1 - rank]
        barrier.wait()
        with lock:
            memory.buf[2 * step + 2 + rank] = (theirs * 31 + step + rank) % 251
        barrier.wait()
        if step == 0 and rank == 0:
            print("READY", flush=True)
        time.sleep(0.1)
    memory.close()


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    memory, lock, barrier = SharedMemory(create=True, size=4096), spawn.Lock(), spawn.Barrier(2)
    workers = [spawn.Process(target=work, args=(memory.name, n, lock, barrier)) for n in (0, 1)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    # The name must still lead to the same memory.
    again = SharedMemory(memory.name)
    print("CHECKSUM", hashlib.sha256(again.buf).hexdigest()[:16], [w.exitcode for w in workers])
    again.close()
    memory.close()
    memory.unlink()
