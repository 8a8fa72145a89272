"""Slurm's commands, on a pool of one machine."""

import pytest

from tests.rig import eventually
from tests.rig.commands import PATH


@pytest.fixture(scope="module")
def here(module_embedded):
    folder = module_embedded.maxrm("slurm-commands").stdout.strip()
    module_embedded.env["PATH"] = f"{folder}:{PATH}"
    return module_embedded


def sbatch(here, *words):
    done = here.run("sbatch", "--parsable", *words)
    assert done.stderr == ""
    return done.stdout.strip()


def test_an_array_is_listed_cancelled_and_accounted_for(here):
    id = sbatch(here, "-H", "-J", "fit", "--array=1-3", "--comment=x", "--wrap", "true")
    assert here.sh("squeue -h -o '%i %j %t %k %R'") == f"{id}_[1-3] fit PD x (JobHeldUser)"
    here.run("scancel", f"{id}_2")
    here.run("scontrol", "release", id)
    here.maxrm("wait", id, check=False)
    rows = here.sh("sacct -X -P -n --name fit -o JobID,State,ExitCode").split()
    assert rows == [f"{id}_1|COMPLETED|0:0", f"{id}_2|CANCELLED|0:0", f"{id}_3|COMPLETED|0:0"]
    assert here.sh("sinfo -h -o %P") == "default*"


def test_what_cannot_be_honoured_is_refused_by_name(here):
    for line, status, named in [
        ("sbatch --qos=long --wrap true", 255, "--qos"),
        ("sbatch -p gpu --wrap true", 1, "no queue gpu"),
        ("sbatch -d afterok:999 --wrap true", 1, "no job 999"),
        ("sacct -o Flavour", 1, "Flavour"),
        ("srun --ntasks-per-core=1 true", 255, "--ntasks-per-core"),
    ]:
        done = here.run("sh", "-c", line, check=False)
        assert (done.returncode, done.stdout, named in done.stderr) == (status, "", True), done


def test_a_notice_reaches_a_step_which_requeues_its_job(here):
    task = "trap 'scontrol requeue $SLURM_JOB_ID; exit 255' USR2; sleep 600 & wait"
    (here.folder / "task").write_text(f'[ "$SLURM_RESTART_COUNT" ] && exit 0\n{task}\n')
    id = sbatch(here, "-t", "1", "--signal=USR2@90", "--wrap", "srun sh task")
    here.maxrm("wait", id)
    assert len(here.job(id)["attempts"]) == 2


def test_steps_wait_for_room(here):
    step = "srun -n1 --exclusive sh -c 'mkdir one && sleep 0.3 && rmdir one && echo ran'"
    id = sbatch(here, "--wait", "-o", "log", "--wrap", f"{step} & {step} & {step} & wait")
    assert ((here.folder / "log").read_text(), here.job(id)["exit_code"]) == ("ran\n" * 3, 0)


def test_srun_outside_a_job_makes_one_and_gives_the_tasks_status(here):
    done = here.run("srun", "sh", "-c", "echo $SLURM_PROCID; exit 3", check=False)
    assert (done.stdout, done.returncode) == ("0\n", 3), done.stderr
    eventually(lambda: here.job("last")["exit_code"] == 3, "the job to end so too")
