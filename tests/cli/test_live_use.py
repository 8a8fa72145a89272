"""What a job uses, while it runs and afterwards."""

import re
import sys

from tests.launch.terminal import Terminal
from tests.rig import eventually

PHASES = """
import os, time
while not os.path.exists("rest"): pass
ballast = b"x" * 150_000_000
while not os.path.exists("end"): time.sleep(0.1)
"""


def test_jobs_show_and_top_follow_a_jobs_cpu_and_memory(embedded):
    job = embedded.submit("--memory", "1G", "--time", "1h", "--", sys.executable, "-c", PHASES)

    def use_when(test):
        def is_so():
            found = embedded.job(job)
            assert found["cpu_percent"] is not None and test(found), found
            return found

        return eventually(is_so)

    assert use_when(lambda found: found["cpu_percent"] > 5)["memory_used_mib"] < 50
    (embedded.folder / "rest").touch()
    use_when(lambda found: found["cpu_percent"] < 6 and 143 < found["memory_used_mib"] < 170)
    assert re.search(r"Using: +\d% of a CPU, and 1\d\dM", embedded.maxrm("show", job).stdout)
    for verb in ("jobs", "top"):
        assert re.search(r"CPU% +MEMORY.*\n.* \d +1\d\dM", embedded.maxrm(verb).stdout)
    with Terminal(embedded, "maxrm", "top", size=(24, 120)) as terminal:
        for _ in range(2):
            terminal.expect("1 on hosts")
        terminal.type("q")
        assert terminal.status() == 0

    (embedded.folder / "end").touch()
    embedded.maxrm("wait", job)
    shown = embedded.maxrm("show", job).stdout
    assert re.search(r"1\d\dM of memory, 1\d% of the 1G asked for", shown)
    assert "of time, 0% of the 1h asked for" in shown or "of time, 1% of the 1h asked for" in shown
    assert embedded.job(job)["cpu_percent"] is None
