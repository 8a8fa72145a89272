"""Each line runs under a real Slurm and under maxrm's commands, on the same two hosts."""

import re
from pathlib import Path

import pytest

from tests.rig import Pool, eventually
from tests.rig.commands import PATH, PIPES, finish
from tests.rig.slurm import ONE_PARTITION, Slurm, why_no_slurm

# These get the ids 1 to 8 on both sides.
JOBS = """
sbatch -w ws1 -J done --comment=first --wrap true
sbatch -w ws2 -J broken --wrap 'exit 3'
sbatch -w ws1 -J a-rather-long-name -c 2 -t 10 --mem 100 --wrap 'sleep 900'
sbatch -H -J held -t 1-2 --wrap true
sbatch -d afterok:3 -J next --wrap true
sbatch -H -J dropped --wrap true; scancel 6
sbatch --begin now+1hour -J later -N 2 -n 4 --wrap true
sbatch -H -J array -a 1-3,7%2 --wrap true
"""
# What each side shows once those have reached their states, which Slurm's database learns late.
SETTLED = "sacct -X -n -P -j 1,2,3,6 -o state | cut -c1-3 | xargs; squeue -h -j 5,7 -S i -o %r"
LINES = Path(__file__).with_name("slurm_comparison.txt").read_text().splitlines()
VARIABLES = (
    "JOB_NAME JOB_NUM_NODES NNODES NTASKS NPROCS CPUS_PER_TASK CPUS_ON_NODE JOB_CPUS_PER_NODE "
    "TASKS_PER_NODE NTASKS_PER_NODE JOB_PARTITION MEM_PER_NODE PROCID LOCALID "
    "NODEID GTIDS SUBMIT_DIR CLUSTER_NAME JOB_USER JOB_UID JOB_GID ARRAY_TASK_ID ARRAY_TASK_COUNT "
    "STEP_ID STEP_NUM_TASKS"
)
SHOW = f"#!/bin/sh\nfor name in {VARIABLES}; do env | grep ^SLURM_$name=; done | xargs\n"
SHOW += "scontrol show hostnames | sort | xargs\n"
SIGNALLED = """#!/bin/bash
trap 'echo script USR1' USR1
trap 'echo script USR2; wait; touch ended; exit' USR2
srun bash -c 'trap "echo step USR1; exit" USR1; touch ready; while :; do sleep 0.1 & wait; done' &
while :; do sleep 0.1; done
"""


class Both:
    def __init__(self, pool):
        self.pool = pool
        self.paths = {"real": PATH, "ours": f"{pool.maxrm('slurm-commands').stdout.strip()}:{PATH}"}
        for side in self.paths:
            pool.rig.write(f"{side}/show", SHOW, mode=0o755)
            pool.rig.write(f"{side}/signalled", SIGNALLED)

    def run(self, line):
        """Each side's exit status and output, with its folder and the times masked."""
        words = [("env", "-C", side, f"PATH={path}") for side, path in self.paths.items()]
        started = [self.pool.spawn(*w, "bash", "-c", line, text=True, **PIPES) for w in words]
        ended = [finish(process, check=False) for process in started]
        return [(done.returncode, self._masked(done.stdout), done.stderr) for done in ended]

    @staticmethod
    def _masked(text):
        text = re.sub(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d", "MOMENT", text)
        text = re.sub(r"\b(00:0\d|\d):\d\d\b", "SPAN", text)
        return re.sub("/home/pool/(real|ours)", "FOLDER", text)


@pytest.fixture(scope="module")
def both(make_module_rig, require):
    require(not why_no_slurm(), why_no_slurm())
    rig = make_module_rig("ws1", "ws2")
    Slurm(*rig, cluster="maxrm", accounting=rig["ws1"], partitions=ONE_PARTITION)
    hosts = {host.name: {"cpus": "8"} for host in rig}
    both = Both(Pool(rig, hosts=hosts, xml='<queue name="main"/>').up())
    real, ours = both.run(JOBS)
    assert ours == real
    settled = [(0, "COM FAI RUN CAN\nDependency\nBeginTime\n", "")] * 2
    eventually(lambda: both.run(SETTLED) == settled, "the jobs to settle")
    return both


@pytest.mark.parametrize("line", [x for x in LINES if x[0] != "#"], ids=lambda line: line[:50])
def test_output_and_exit_status_are_slurms(both, line):
    """Complaints are in maxrm's own words, but there is one only where Slurm has one."""
    (*real, real_complaint), (*ours, complaint) = both.run(line)
    assert ours == real, (complaint, real_complaint)
    assert real_complaint or not complaint, complaint
