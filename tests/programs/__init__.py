"""Real programs that are moved, saved and frozen in mid-run. See docs/developing.md.

`catalog` finds the programs, `lab` boots the hosts that they run on, `trials` disturbs a job and
judges it, and `python -m tests.programs` prints the table.
"""

from tests.programs.catalog import Program, all_programs, find_program
from tests.programs.lab import Lab
from tests.programs.trials import TRIALS, Result, run_trial

__all__ = ["TRIALS", "Lab", "Program", "Result", "all_programs", "find_program", "run_trial"]
