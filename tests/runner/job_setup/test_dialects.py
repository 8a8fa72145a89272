import os
import subprocess

import pytest

from maxrm.runner.job_setup.dialects import add_dialect_files
from maxrm.wire.messages.orders import Launch


@pytest.fixture
def shell(tmp_path):
    def run(line, dialect="slurm", **variables):
        environment = {b"PATH": b"/usr/bin:/bin", b"SLURM_JOB_ID": b"17"}
        environment |= {b"MAXRM_JOB_ID": b"17", b"MAXRM_HOST": b"here", b"MAXRM_CPUS": b"2"}
        environment |= {key.encode(): value.encode() for key, value in variables.items()}
        add_dialect_files(Launch(command=(), dialect=dialect, cpus=2), str(tmp_path), environment)
        return subprocess.run(
            ["/bin/sh", "-c", line], env=environment, cwd=tmp_path, capture_output=True, text=True
        )

    return run


@pytest.mark.parametrize(
    "options",
    ["", "-n1", "-n 1 -N 1", "--ntasks=1 --mpi pmix -c 2", "-u -K1 --exclusive --cpu-bind=no --"],
)
def test_srun_runs_its_command_with_its_arguments_and_status(shell, options):
    done = shell(f"""srun {options} sh -c 'printf "<%s>" "$@"; exit 3' - -n 'a b' ''""")
    assert (done.stdout, done.stderr, done.returncode) == ("<-n><a b><>", "", 3)


@pytest.mark.parametrize(("options", "tasks"), [("-n 3", "1"), ("-N2", "1"), ("", "4")])
def test_srun_refuses_a_step_for_which_the_job_has_no_room(shell, options, tasks):
    done = shell(f"srun {options} echo ran", SLURM_NTASKS=tasks)
    assert (done.stdout, done.returncode) == ("", 1)
    assert "more hosts or CPUs than the job has" in done.stderr


def test_srun_honours_its_own_files_and_variables(shell, tmp_path):
    shell("srun -o s-%j-%t.out --export=ALL,A=b sh -c 'echo $A; echo e >&2'")
    assert (tmp_path / "s-17-0.out").read_text() == "b\ne\n"


def test_a_pbs_job_has_a_node_file_with_a_line_for_each_cpu(shell):
    assert shell('cat "$PBS_NODEFILE"', "pbs").stdout.split() == [os.uname().nodename] * 2


def test_a_module_line_says_that_it_did_nothing_and_the_script_goes_on(shell):
    done = shell("set -e; module load gcc; echo on")
    assert done.stdout == "on\n"
    assert "'module load gcc' did nothing" in done.stderr
