"""What is settled at submission about a job's limits, logs, variables and folder."""

import os
import resource
from pathlib import Path

import pytest

from maxrm.client import InvalidInput, JobSpec
from maxrm.client.jobs.submission import complete_spec
from maxrm.model.tasks import expansion
from maxrm.model.tasks.inheritance import without_enclosing_job


def logs_of(file):
    """The names of the first task's shared logs, and whether the array appends to all its logs."""
    (spec,) = map(complete_spec, file.specs)
    who = expansion.TaskIdentity(17, spec.tasks[0], spec.lines[0] if spec.lines else None, "ann")
    return [os.path.basename(path) for path in expansion.shared_logs(spec, who)], spec.append


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#MAXRM --array 1-3 --output all --error e{task}\nls", (["all"], False)),
        ("#MAXRM --array 1-3\nls", ([], False)),
        ("#MAXRM --array 1-3 --output all --stage-in job\nls", (["all"], True)),
        ("#SBATCH -a 1-3 -o %A.log\nls", (["17.log"], False)),
        ("#SBATCH -a 1-3 -o %j.log -e /dev/null\nls", ([], False)),
        ("#SBATCH -a 1-11 -o %b.log\nls", ([], True)),
        ("#PBS -J 1-3 -o all -j oe\nls", (["all"], False)),
        ("#PBS -t 1-3 -o all -j oe\nls", ([], False)),
        ("executable=/bin/ls\narguments=$(Process)\noutput=all\nqueue 3", (["all"], False)),
        ("executable=/bin/ls\noutput=o$(Process)\nqueue 3", ([], False)),
        ("executable=/bin/ls\noutput=a\nqueue 1\noutput=b\nqueue 2", ([], True)),
    ],
)
def test_logs_that_tasks_share_are_recognised_in_every_dialect(read, text, expected):
    assert logs_of(read(text)) == expected


def test_limits_are_the_submitters_unless_the_script_says_otherwise(read):
    def limits(directive):
        return complete_spec(read(f"#SBATCH {directive}\nls").specs[0]).ulimits

    files = {"nofile": resource.getrlimit(resource.RLIMIT_NOFILE)[0]}
    assert limits("-J a") == limits("--propagate") and len(limits("-J a")) == 10
    assert (limits("--propagate=NOFILE"), limits("--propagate=NONE")) == (files, {})
    with pytest.raises(InvalidInput, match=r"line 1: .*'locks'"):
        limits("--propagate=LOCKS")
    with pytest.raises(InvalidInput, match="no limit 'locks'"):
        complete_spec(JobSpec(command=("ls",), ulimits={"locks": 1}))


def test_only_a_script_that_asks_for_its_own_path_runs_from_its_folder(read, folder):
    assert read("#SBATCH -J a\ncd ${BASH_SOURCE%/*}").specs[0].script_path == f"{folder}/job"
    assert read("ls").specs[0].script_path is None
    Path("tools").mkdir()
    Path("link").symlink_to("tools/real")
    assert read("dirname $0", file="link").specs[0].script_path == f"{folder}/link"
    assert read("realpath $0", file="link").specs[0].script_path == f"{folder}/tools/real"


@pytest.mark.parametrize(
    "text", ["#SBATCH -a 1-3 -n 2 --mem 1G -G 1 -A a\nls", "#PBS -J 1-3 -l walltime=9\nls"]
)
def test_no_variable_that_describes_a_job_reaches_one_that_it_submits(read, tasks, text):
    own = {"SLURM_CONF": "/etc/slurm.conf", "PBS_DEFAULT": "head", "OMP_NUM_THREADS": "1"}
    inherited = without_enclosing_job(own | tasks(read(text))[0]["env"])
    assert inherited == own | {"PWD": inherited["PWD"]}
