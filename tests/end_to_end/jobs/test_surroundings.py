"""What a job finds around it, for an ordinary user of a real pool."""

import shlex
import subprocess
from pathlib import Path

import pytest

from tests.rig import Pool

CASES = Path(__file__).resolve().parents[4] / "shared" / "inputs" / "surroundings"


@pytest.fixture(scope="module")
def pool(make_module_rig):
    hosts = {name: {"cpus": 4, "dedicated": "true"} for name in ("ws1", "ws2")}
    pool = Pool(make_module_rig(*hosts), hosts=hosts).up()
    pool.join("alice")
    return pool


def shell(pool, folder, line, files=None):
    """Runs a line as alice in a folder of her home that has these files, and returns its words."""
    lines = [f"set -e; mkdir -p {folder}; cd {folder}"]
    lines += [f"printf %s {shlex.quote(text)} > {name}" for name, text in (files or {}).items()]
    return pool.rig["ws1"].run("bash", "-c", "\n".join([*lines, line]), user="alice").stdout.split()


@pytest.mark.skipif(not CASES.is_dir(), reason="the cases are not in ../shared/inputs")
def test_every_shared_case_gives_its_right_result(pool):
    names = sorted(case.name for case in CASES.iterdir())
    home, failures = pool.rig.home("alice"), {}
    subprocess.run(["cp", "-rL", CASES, home / "cases"], check=True)
    subprocess.run(["chown", "-R", f"--reference={home}", home / "cases"], check=True)
    subprocess.run(["chmod", "-R", "u+w", home / "cases"], check=True)
    for name in names:
        line = f"cd cases/{name} && bash check 2>&1"
        result = pool.rig["ws1"].run("bash", "-c", line, user="alice", check=False)
        if result.returncode:
            failures[name] = result.stdout
    assert names and not failures


def test_tasks_that_share_a_log_replace_what_it_held_and_keep_every_line_whole(pool):
    files = {"all.log": "old\n", "job.sh": "printf $MAXRM_TASK_ID-; sleep 0.2; echo $MAXRM_TASK_ID"}
    line = "maxrm wait $(maxrm submit --array 1-12 --output all.log job.sh) >&2; sort -n all.log"
    assert shell(pool, "log", line, files) == [f"{task}-{task}" for task in range(1, 13)]


def test_a_python_script_finds_its_folder_and_runs_as_it_was_submitted(pool):
    files = {"job.py": "import os\nopen(os.path.dirname(__file__) + '/result', 'w').write('42')\n"}
    line = """id=$(maxrm submit --hold --chdir .. --output /dev/null job.py); echo 'exit(1)' >job.py
        maxrm release $id >&2; maxrm wait $id >&2; ls -A; cat result"""
    assert shell(pool, "beside", line, files) == ["job.py", "result", "42"]


def test_a_nested_job_inherits_its_users_variables_but_not_its_parents(pool):
    submit = "maxrm submit --cpus 2 --not-movable --output env -- env >id"
    files = {"parent.pbs": f"#PBS -J 1-1 -l wd\n{submit}"}
    line = "maxrm wait $(MKL_NUM_THREADS=1 maxrm submit parent.pbs) >&2\n"
    line += "maxrm wait $(cat id) >&2; cat id; grep -v ^MAXRM_DEFAULTS env"
    child, *words = shell(pool, "nested", line, files)
    seen = dict(word.split("=", 1) for word in words if "=" in word)
    assert (seen["OMP_NUM_THREADS"], seen["MKL_NUM_THREADS"]) == ("2", "1")
    assert seen["TMPDIR"].endswith(f"/tmp/{child}") and "/runner/" not in seen["PATH"]
    assert not [name for name in seen if name.startswith(("PBS_", "NCPUS", "MAXRM_TASK"))]
