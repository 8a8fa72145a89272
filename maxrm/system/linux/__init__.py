"""Linux's own interfaces, which the services on a pool's hosts use.

- `proc` reads /proc, and `memory_use` adds up the memory of processes from it.
- `libc` has the system calls that Python lacks, and `ptrace` makes calls in a stopped process.
- `cgroups` puts a job in control groups, and `process_control` signals and marks processes.
- `systemd` moves a process out of its login session, and `tools` runs the system's programs.
- `files` locks, syncs and removes files, and `unix_sockets` tells who is at a socket's other end.
- `cpu` reads the processor's model and features, and `mounts` the kinds of file systems.
"""
