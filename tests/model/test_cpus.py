import json
import os
import platform
import subprocess
import sys

import pytest

from maxrm.model.cpus import BASELINES, CpuNeeds, meets, parse_baseline
from maxrm.model.errors import InvalidInput
from maxrm.model.tasks.cpu_baselines import baseline_defaults, joined_tunables
from maxrm.system.linux import cpu

V2, V3, V4 = (tuple(sorted(flags)) for flags in BASELINES.values())


def test_an_image_needs_its_cpus_features_or_else_its_baselines():
    assert CpuNeeds(V3).objection(V4) == ""
    assert CpuNeeds(V3).objection(V2) == "lacks abm, avx, avx2, bmi1, bmi2, f16c and 3 more"
    assert CpuNeeds(V4, "x86-64-v2").objection(V2) == ""
    assert "avx2" in CpuNeeds(V4, "x86-64-v3").objection(V2)


def test_a_small_signal_stack_rules_out_more_registers_but_not_more_instructions():
    needs = CpuNeeds(V3, fixed_registers=True)
    assert "(avx512f)" in needs.objection(V4)
    assert needs.objection((*V3, "sha_ni")) == ""


def test_an_image_remembers_the_most_capable_cpu_that_its_job_has_had():
    assert CpuNeeds(V3).after_running_on(V4) == CpuNeeds(V4)
    assert CpuNeeds(V3, "x86-64-v2").after_running_on(V2) == CpuNeeds(V3, "x86-64-v2")


@pytest.mark.parametrize("text", ["v3", "V3", " x86-64-v3 ", "x86_64_v3"])
def test_a_baseline_may_be_typed_in_several_ways(text):
    assert parse_baseline(text) == "x86-64-v3"


def test_an_unknown_baseline_is_refused_with_the_known_ones():
    with pytest.raises(
        InvalidInput, match=r"'avx2' is not a CPU baseline; use x86-64-v2, .*native"
    ):
        parse_baseline("avx2")


def test_a_jobs_own_glibc_tunables_are_kept_beside_the_baselines():
    joined = joined_tunables("x86-64-v3", b"A=1\0GLIBC_TUNABLES=glibc.malloc.check=3\0B=2", {})
    assert joined["GLIBC_TUNABLES"].startswith("glibc.cpu.hwcaps=-")
    assert joined["GLIBC_TUNABLES"].endswith(":glibc.malloc.check=3")
    assert joined_tunables("x86-64-v3", b"A=1", {}) == {}


@pytest.mark.parametrize("baseline", ["x86-64-v2", "x86-64-v3"])
def test_glibc_and_numpy_see_no_more_than_the_baseline(baseline):
    if platform.machine() != "x86_64" or not meets(cpu.flags(), "x86-64-v3"):
        pytest.skip("this CPU has nothing to hide")
    environment = os.environ | baseline_defaults(baseline)

    def output(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    levels = output("/lib64/ld-linux-x86-64.so.2", "--help").stdout
    assert [name for name in BASELINES if f"{name} (supported" in levels][-1] == baseline
    listing = "import json, sys, numpy\n"  # NumPy 2 has renamed the package of this module
    listing += "u = next(m for n, m in sys.modules.items() if 'core._multiarray_umath' in n)\n"
    listing += "print(json.dumps([f for f in u.__cpu_dispatch__ if u.__cpu_features__[f]]))"
    numpy = output(sys.executable, "-c", listing)
    beyond = ("512", "V4", "AVX", "V3", "FMA") if baseline == "x86-64-v2" else ("512", "V4")
    assert [name for name in json.loads(numpy.stdout) if any(x in name for x in beyond)] == []
    assert numpy.stderr == ""
