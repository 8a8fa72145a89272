"""A few of the real programs, on real hosts. `scripts/test-programs` runs them all."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.programs import Lab, find_program, run_trial
from tests.rig import why_no_rig

# These need only what scripts/test installs.
CASES = [
    ("py_shared_memory", "move"),
    ("git_over_ssh", "move"),
    ("c_sysv", "image"),
    ("sh_timeout", "freeze"),
]


@pytest.fixture(scope="module")
def results(require):
    """The trials mostly sleep, so they all run at once."""
    require(why_no_rig() is None, why_no_rig())
    with ThreadPoolExecutor(len(CASES)) as threads, Lab(desktops=1) as lab:
        yield {
            case: threads.submit(run_trial, lab, find_program(case[0]), case[1]) for case in CASES
        }


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_the_program_ends_as_it_does_in_a_plain_shell(results, case):
    result = results[case].result()
    assert result.verdict == "moved", result.report()
