"""Runs one of Slurm's commands, and reports its errors in Slurm's words."""

import sys
import warnings
from importlib import import_module

from maxrm.cli import stdio
from maxrm.cli.slurm.arguments import BadOption
from maxrm.model.errors import InvalidInput, MaxrmError, Unavailable

_NO_CONTROLLER = "Unable to contact slurm controller (connect failure)"
# Callers look for these when the scheduler refuses, or cannot be reached.
_PREFIXES = {
    "sbatch": "sbatch: error: Batch job submission failed: ",
    "squeue": "slurm_load_jobs error: ",
}


def main(name: str, words: list[str]) -> int:
    stdio.prepare()
    warnings.simplefilter("ignore")
    if words in (["-V"], ["--version"]):
        print("slurm 22.05.0")  # the release whose manual is followed
        return 0
    module = import_module(f"maxrm.cli.slurm.{name}")
    if words in (["--help"], ["--usage"]):
        print(f"{name}: {module.__doc__} This is maxrm's; see its docs/slurm-commands.md.")
        return 0
    try:
        status: int = module.main(words) or 0
        sys.stdout.flush()
    except (MaxrmError, OSError) as error:
        cause = f"{_NO_CONTROLLER}: {error}" if isinstance(error, Unavailable) else error
        prefix = None if isinstance(error, InvalidInput) else _PREFIXES.get(name)
        print(f"{prefix or f'{name}: error: '}{cause}", file=sys.stderr)
        return 255 if isinstance(error, BadOption) else 1
    except KeyboardInterrupt:
        return 130
    except stdio.StdoutClosed:
        return 141
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
