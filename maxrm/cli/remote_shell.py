"""What mpirun calls in place of ssh: `maxrm-rsh HOST LINE...` runs a line on a job's host."""

import os
import sys

from maxrm.client.steps import allocation
from maxrm.client.steps.ranks import Rank, Step, run_ranks


def main(words: list[str]) -> None:
    own = allocation.of_this_process()
    if own is None or len(words) < 2:
        sys.exit("usage, within a job: maxrm-rsh HOST LINE...")
    # MPI may leave out a host's domain.
    hosts = [host for host in own.hosts if words[0] in (host, host.partition(".")[0])]
    if not hosts:
        sys.exit(f"maxrm: {words[0]} is not a host of this job, which has {', '.join(own.hosts)}")
    run_ranks(Step(own, ["/bin/sh", "-c", " ".join(words[1:])], dict(os.environ)), [Rank(hosts[0])])


if __name__ == "__main__":
    main(sys.argv[2:])
