"""Job files that ask for the rarer things, on real hosts."""

import shutil
import subprocess

import pytest

from tests.rig import Pool
from tests.traces import DATA

# Each of these folders has a job file, and a script that submits it and checks the result.
CASES = sorted((DATA.parent / "inputs/job-files").glob("*/check"))


@pytest.fixture(scope="module")
def pool(make_module_rig):
    hosts = {name: {"dedicated": "true", "cpus": "4"} for name in ("ws1", "ws2")}
    return Pool(make_module_rig(*hosts), hosts=hosts).up()


@pytest.mark.parametrize("check", CASES, ids=lambda check: check.parent.name)
def test_a_file_that_was_once_misread_does_what_it_says(pool, check):
    folder = shutil.copytree(check.parent, pool.rig.home() / check.parent.name)
    subprocess.run(["chown", "-R", "--reference", pool.rig.home(), folder], check=True)
    pool.run("sh", "-c", f"chmod -R u+w {folder.name}; cd {folder.name}; bash check")


def test_condors_results_come_back_under_their_new_names(pool):
    pool.rig.write("remap/work.sh", "#!/bin/sh\necho $1 >result; echo other >kept\n", mode=0o755)
    pool.rig.write(
        "remap/job.sub",
        "executable = work.sh\narguments = $(Process)\ntransfer_output_files = result, kept\n"
        'transfer_output_remaps = "result = all/r$(Process).txt"\nqueue 2\n',
    )
    pool.sh("cd remap; maxrm wait $(maxrm submit job.sub)")
    assert pool.sh("cd remap; cat all/r0.txt all/r1.txt; find . -name result").split() == ["0", "1"]
