"""The recipes of docs/workflows.md, taken from that page and run with the real tools."""

import re
import shutil
from pathlib import Path

import pytest

from tests.rig.commands import PATH

PAGE = Path(__file__).parents[2] / "docs" / "workflows.md"
SNAKEFILE = """
rule all:
    input: "parts/a.txt", "parts/b.txt"
    output: "all.txt"
    shell: "cat {input} > {output}"

rule part:
    output: "parts/{name}.txt"
    resources: mem_mb=900, runtime=7
    shell: "test {wildcards.name} != bad; echo {wildcards.name} $MAXRM_JOB_ID > {output}"
"""
MAKEFILE = """
all.txt: a.part b.part
\t@cat $^ > $@
%.part:
\t@test '$*' != bad && echo "$* $$MAXRM_JOB_ID" > $@
"""


@pytest.fixture(scope="module")
def pool(module_embedded):
    return module_embedded


def recipe(start):
    """The page's block that starts so."""
    return re.search(rf"```\w+\n({start}.*?)```", PAGE.read_text(), re.DOTALL)[1]


def test_snakemake_runs_its_rules_as_jobs_and_notices_a_failure(pool, require):
    require(shutil.which("snakemake", path=PATH), "snakemake is not installed")
    folder = pool.folder / "snake"
    (folder / "maxrm").mkdir(parents=True)
    (folder / "maxrm/config.yaml").write_text(recipe("executor:"))
    (folder / "Snakefile").write_text(SNAKEFILE)
    words = ["snakemake", "--profile", "./maxrm", "--keep-going", "all.txt", "parts/bad.txt"]
    done = pool.run(*words, cwd=folder, check=False, timeout=170)
    assert done.returncode == 1
    assert (folder / "all.txt").exists(), done.stderr
    ids = dict(map(str.split, (folder / "all.txt").read_text().splitlines()))
    job = pool.job(ids["b"])
    assert (job["name"], job["memory_mib"], job["time_limit_s"]) == ("part", 900, 420)
    states = [job["state"] for job in pool.json("jobs", "--all") if not job["interactive"]]
    assert sorted(states) == ["completed", "completed", "completed", "failed"]


def test_make_runs_its_recipes_as_jobs_and_notices_a_failure(pool, require):
    require(shutil.which("make"), "make is not installed")
    (pool.folder / "Makefile").write_text(MAKEFILE)
    line = recipe("make ").replace("-j 16", "-j 2").strip()
    pool.sh(line)
    ids = dict(map(str.split, (pool.folder / "all.txt").read_text().splitlines()))
    assert [pool.job(ids[name])["state"] for name in "ab"] == ["completed"] * 2
    assert pool.run("sh", "-c", f"{line} bad.part", check=False).returncode == 2
