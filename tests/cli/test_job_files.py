"""Scripts of other systems, really run on a pool of this machine."""

import shutil

import pytest


@pytest.fixture(scope="module")
def pool(module_embedded):
    return module_embedded


def save(pool, name, text):
    path = pool.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    return path


def test_a_slurm_array_runs_from_a_copy_with_srun_and_its_log_folder_made(pool):
    script = save(
        pool,
        "fit.sbatch",
        """#!/bin/bash
#SBATCH -J fit --hold   # the name
#SBATCH --partition=gpu
#SBATCH --array=2-3
#SBATCH -o logs/%A/%x_%a.txt
set -eu
cd "$SLURM_SUBMIT_DIR"
srun -n 1 echo "$1" "$SLURM_ARRAY_TASK_ID" "$SLURM_CPUS_PER_TASK"
echo merged >&2
""",
    )
    done = pool.maxrm("submit", "fit.sbatch", "a b")
    assert done.stderr.count("\n") == 1
    assert "fit.sbatch, line 3: " in done.stderr
    script.unlink()
    id = done.stdout.strip()
    pool.maxrm("release", id)
    pool.maxrm("wait", id)
    assert (pool.folder / f"logs/{id}/fit_3.txt").read_text() == "a b 3 1\nmerged\n"


def test_a_pbs_script_with_no_shebang_runs_after_the_job_that_it_depends_on(pool):
    first = pool.submit("--hold", "--", "touch", "ready")
    save(
        pool,
        "job.pbs",
        f"""#PBS -N sum -j oe -v WORD=hi
#PBS -l nodes=1:ppn=1,walltime=10:00
#PBS -W depend=afterok:{first}
cd $PBS_O_WORKDIR
echo $WORD $PBS_JOBID $(ls ready) $(wc -l < $PBS_NODEFILE) >&2
""",
    )
    id = pool.submit("job.pbs")
    pool.maxrm("release", first)
    pool.maxrm("wait", id)
    assert (pool.folder / f"sum.o{id}").read_text() == f"hi {id} ready 1\n"


def test_each_htcondor_process_runs_in_its_own_folder(pool):
    save(pool, "show.sh", '#!/bin/sh\necho "$1|$2|$WHO|$(cat)"\n')
    for name in ("red", "blue"):
        (pool.folder / name).mkdir()
        (pool.folder / name / "in").write_text(f"{name} input")
    save(
        pool,
        "colours.sub",
        """Executable = show.sh
arguments = "$(Cluster).$(Process) 'two words'"
environment = "WHO=$(colour)"
initialdir = $(colour)
input = in
output = out/$(Cluster).txt
queue colour in (red, blue)
""",
    )
    id = pool.submit("colours.sub")
    assert [job["folder"] for job in pool.json("wait", id)] == [
        str(pool.folder / name) for name in ("red", "blue")
    ]
    assert (pool.folder / f"blue/out/{id}.txt").read_text() == f"{id}.1|two words|blue|blue input\n"


def test_an_htcondor_job_that_saved_its_state_is_started_again(pool):
    save(pool, "steps.sh", "#!/bin/sh\ntest -e saved || { touch saved; exit 85; }\n")
    save(pool, "steps.sub", "executable = steps.sh\ncheckpoint_exit_code = 85\nqueue\n")
    (job,) = pool.json("wait", pool.submit("steps.sub"))
    assert (job["state"], job["exit_code"]) == ("completed", 0)


def test_htcondor_transfer_lists_stage_the_files_and_the_program(pool):
    shutil.copy("/bin/cp", pool.folder / "copier")
    (pool.folder / "inputs").mkdir()
    for n in "01":
        (pool.folder / f"inputs/{n}.txt").write_text(f"input {n}")
    save(
        pool,
        "copy.sub",
        """executable = copier
arguments = $(Process).txt result$(Process)
should_transfer_files = YES
transfer_input_files = inputs/$(Process).txt
transfer_output_files = result$(Process)
queue 2
""",
    )
    pool.maxrm("wait", pool.submit("copy.sub"))
    assert [(pool.folder / f"result{n}").read_text() for n in "01"] == ["input 0", "input 1"]


def test_no_job_of_a_file_is_queued_if_one_is_refused(pool):
    text = "executable = /bin/true\nbatch_name = half\nqueue\nrequest_cpus = 9999\nqueue\n"
    save(pool, "half.sub", text)
    assert pool.maxrm("submit", "half.sub", check=False).returncode == 1
    assert "half" not in pool.maxrm("jobs", "--all").stdout


def test_a_python_script_with_own_directives_imports_its_neighbour(pool):
    save(pool, "code/neighbour.py", "WORD = 'near'\n")
    save(pool, "code/main.py", "#MAXRM --output py/out\nimport neighbour\nprint(neighbour.WORD)\n")
    pool.maxrm("wait", pool.submit("code/main.py"))
    assert (pool.folder / "py/out").read_text() == "near\n"


def test_a_licence_that_the_pool_does_not_count_gets_a_warning_and_the_job_runs(pool):
    save(pool, "licensed.sbatch", "#!/bin/sh\n#SBATCH -L matlab:2\ntrue\n")
    done = pool.maxrm("submit", "licensed.sbatch")
    assert "line 2: ignored, for the pool has no resource matlab" in done.stderr
    pool.maxrm("wait", done.stdout.strip())
