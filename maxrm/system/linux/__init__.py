"""Linux's own interfaces, which the services on a pool's hosts use.

- `proc` reads /proc, and `memory_use` adds up the memory of processes from it.
- `libc` has the system calls that Python lacks, and `ptrace` makes calls in a stopped process.
- `cgroups` puts a job in control groups, and `process_control` signals and marks processes.
- `files` locks, syncs and removes files, and `peer` tells who is at the other end of a socket.
"""
