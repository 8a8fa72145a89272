"""Linux's own interfaces: system calls that Python lacks, the files of /proc, and ptrace."""
