"""Slurm, through sbatch, squeue and scancel. It needs no accounting database."""

import math
import os
import re
import shlex

from maxrm.launch.clusters.batch_system import (
    RECORD,
    BatchSubmission,
    CommandOutput,
    ListedJob,
    Stage,
    SubmitResult,
)
from maxrm.model.pools.config import ClusterConfig
from maxrm.wire.messages.orders import ClusterAsk, Launch

# A state that is not named here counts as running, which can never cause a second submission.
_STAGES: dict[str, Stage] = {
    "PENDING": "waiting", "CONFIGURING": "waiting", "REQUEUED": "waiting",
    "REQUEUE_HOLD": "waiting", "REQUEUE_FED": "waiting", "RESV_DEL_HOLD": "waiting",
    "COMPLETED": "exited", "FAILED": "exited", "CANCELLED": "cancelled", "TIMEOUT": "time_limit",
    "OUT_OF_MEMORY": "memory_limit", "NODE_FAIL": "lost", "BOOT_FAIL": "lost",
    "PREEMPTED": "lost", "DEADLINE": "failed",
}  # fmt: skip
_COLUMNS = ("JobID", "State", "exit_code", "NumCPUs", "TimeUsed", "Reason", "Command")
_ROW = re.compile(r"(\d+)\|(\w+)\|(\d+(?::\d+)?)\|(\w+)\|([^|]*)\|([^|]*)\|(.*)")
_BUSY = re.compile(r"(Max|Grp)Submit|connect failure|temporarily unable", re.IGNORECASE)
_UNSURE = re.compile(r"timed out|Zero Bytes|(send|receive|shutdown) failure|Unexpected message")
_WORD = re.compile(r"""(?:\\.|"[^"]*"|'[^']*'|\S)+""")
# The pool itself runs a script's array and keeps its hold, and sbatch has no way to undo these.
_ARRAY = re.compile(r"(?:--ar(?:r|ra|ray)?(=.*)?|-a(.+)?)")
_DROPPED = ("--hold", "--hol", "-H", "--wait", "-W", "--quiet", "-Q")
# Steps, and processes on other nodes, are children of Slurm's, so their CPU time cannot be read.
_BODY = """\
unseen=0
if HAS_STEPS || [ "${SLURM_JOB_NUM_NODES:-1}" -gt 1 ]; then
    for count in ${SLURM_JOB_CPUS_PER_NODE//,/ }; do
        count=${count//[()]/}
        unseen=$((unseen + ${count/x/*}))
    done
fi
exec python3 -I "$1/run.py" "$SLURM_JOB_ID" "$unseen"
"""


class Slurm:
    title = "Slurm"
    own_variables: tuple[str, ...] = ("SLURM", "SBATCH_", "SRUN_")

    def prepare_submission(self, launch: Launch, cluster: ClusterConfig) -> BatchSubmission:
        ask = launch.cluster or ClusterAsk()
        intact = ask.named and launch.dialect == "slurm"
        directives = directives_of(launch.script or b"") if intact else []
        # The last of two directives counts, so the script may name another partition.
        usual = [f"#SBATCH --partition={cluster.partition}"] if cluster.partition else []
        text = (launch.script or b"") + os.fsencode(" ".join(launch.command))
        body = _BODY.replace("HAS_STEPS", "true" if re.search(rb"\bsrun\b", text) else "false")
        lines = ["#!/bin/bash", *usual, *directives, body]
        streams = ["--input=/dev/null", "--output=/dev/null", "--error=/dev/null", "--chdir=."]
        options = [*streams, *_options(launch, ask, intact=intact)]
        kept = ("SLURM_ARRAY_", "SLURM_SUBMIT_DIR")
        variables = {
            key: value
            for key, value in launch.variables.items()
            if launch.dialect != "slurm" or key.startswith(kept) or not key.startswith("SLURM")
        }
        return BatchSubmission(
            ["sbatch", "--parsable", *options, f"{RECORD}/batch", RECORD],
            os.fsencode("\n".join(lines)),
            variables,
            append=launch.append or any(re.search(r"--open-mode[= ]+a", d) for d in directives),
            passes_term=any(re.search(r"--signal[= ]+\S*B\S*(TERM|:15)", d) for d in directives),
        )

    def parse_submit_output(self, output: CommandOutput) -> SubmitResult:
        found = re.search(r"^(\d+)(?:;(.*))?$", output.out, re.MULTILINE)
        if found and not output.status:
            return SubmitResult("taken", found[1], found[2] or "")
        lines = (
            re.sub(r"^sbatch: (error: )?", "", line).strip() for line in output.err.splitlines()
        )
        reason = "; ".join(filter(None, lines)) or f"sbatch ended with status {output.status}"
        if output.status < 0 or _UNSURE.search(reason):
            return SubmitResult("unsure", reason)
        return SubmitResult("busy" if _BUSY.search(reason) else "refused", reason)

    def list_command(self, user: str, site: str) -> list[str]:
        columns = ":0|,".join(_COLUMNS) + ":0"
        whose = ["--all", "--states=all", f"--user={user}"]
        return ["squeue", "--noheader", *_at(site), *whose, f"--Format={columns}"]

    def parse_listing(self, text: str) -> list[ListedJob]:
        lines = [line for line in text.strip().splitlines() if not line.startswith("CLUSTER: ")]
        rows = [row for row in map(_ROW.fullmatch, lines) if row]
        if lines and not rows:
            raise ValueError(f"squeue printed {text.strip()[:80]!r}")
        return [_parse_row(*row.groups()) for row in rows]

    def cancel_command(self, ids: list[str], site: str) -> list[str]:
        return ["scancel", *_at(site), *ids]

    def cancel_all_command(self, root: str) -> str:
        ours = f"grep -F {shlex.quote(f'/{root}/')}"
        answers = f'"$HOME"/{shlex.quote(root)}/*/answer'
        sites = f"""cat {answers} | grep -o '"out": "[0-9]*;[[:alnum:]_.-]*' | sed 's/.*;/-M/'"""
        return (
            f'for at in "" $({sites} | sort -u); do squeue $at -h -a -u "$(id -un)" -o "%A %o" '
            f'| {ours} | cut -d" " -f1 | xargs -r scancel $at; done'
        )


def _at(site: str) -> list[str]:
    return [f"--clusters={site}"] if site else []


def directives_of(script: bytes) -> list[str]:
    """The #SBATCH lines that sbatch would read, less the options that the pool carries out."""
    directives = []
    for line in os.fsdecode(script).split("\n"):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        if line.startswith("#SBATCH"):
            kept, words = ["#SBATCH"], iter(_WORD.findall(line.removeprefix("#SBATCH")))
            for word in words:
                if array := _ARRAY.fullmatch(word):
                    if not any(array.groups()):
                        next(words, None)
                elif word not in _DROPPED:
                    kept.append(word)
            directives.append(" ".join(kept))
    return directives


def _options(launch: Launch, ask: ClusterAsk, *, intact: bool) -> list[str]:
    """The options for sbatch.

    An `intact` script keeps its own directives. Whatever the launch sets then came from a flag, and
    overrides them.
    """
    given = launch.variables.get("SLURM_NTASKS", "") if not intact else ""
    tasks = int(given) if re.fullmatch("[1-9][0-9]{0,8}", given) else 1
    values = {
        "job-name": "".join(c if c.isprintable() and c != "{" else "_" for c in launch.name[:200]),
        "nodes": None if intact else 1,
        "ntasks": None if intact else tasks,
        "cpus-per-task": None if intact and launch.cpus == 1 else max(launch.cpus // tasks, 1),
        "mem": launch.memory_mib and f"{launch.memory_mib}M",
        "time": launch.time_limit_s and math.ceil(launch.time_limit_s / 60),
        "gres": ask.gpus and f"gpu:{ask.gpus}",
        "constraint": "&".join(ask.features),
        "account": ask.account,
    }
    options = [f"--{name}={value}" for name, value in values.items() if value]
    return options if launch.restart else [*options, "--no-requeue"]


def _parse_row(
    id: str, state: str, status: str, cpus: str, used: str, reason: str, script: str
) -> ListedJob:
    # Slurm 23.02 and later print "CODE:SIGNAL". Earlier releases print the status of wait(2).
    numbers = [int(number) for number in status.split(":")]
    code, signal = numbers if len(numbers) == 2 else (numbers[0] >> 8 & 0xFF, numbers[0] & 0x7F)
    stage = _STAGES.get(state, "running")
    words = state.lower().replace("_", " ")
    clock = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)", used)
    parts = zip(clock.groups("0"), (86_400, 3_600, 60, 1), strict=True) if clock else ()
    return ListedJob(
        id=id,
        stage=stage,
        words=f"{words} ({reason})" if stage == "waiting" and reason != "None" else words,
        script=script.strip(),
        exit_code=None if signal else code,
        signal=signal if 0 < signal <= 64 else None,
        ran_s=sum(int(count) * unit_s for count, unit_s in parts),
        cpus=int(cpus) if cpus.isdigit() else 0,
    )
