"""The programs and files that a Slurm or PBS script expects its host to have."""

import os

from maxrm.model.options.slurm_options import SRUN, SRUN_LETTERS

_SRUN = r"""#!/bin/sh
# srun for a job step of one task: runs the command here.
refuse() { echo "srun: $1; maxrm runs steps of one task, so use mpirun, or --cluster" >&2; exit 1; }
tasks=${SLURM_NTASKS:-1} nodes=1 input='' output='' error='' folder='' append='' counted=''
while [ $# -gt 0 ]; do
    word=$1 value=''
    case $word in
    --) shift; break ;;
    --*=*) option=${word%%=*} value=${word#*=} ;;
    VALUED) option=$word value=$2; [ $# -gt 1 ] && shift ;;
    --*) option=$word ;;
    -[SWITCHES]?*) shift; set -- "-${word#-?}" "$@"; continue ;;
    -?*) value=${word#-?}; option=${word%"$value"} ;;
    *) break ;;
    esac
    shift
    case $option in
    -n | --ntasks) tasks=$value counted=1 ;;
    --ntasks-per-node | --tasks-per-node) [ -n "$counted" ] || tasks=$value ;;
    -N | --nodes) nodes=${value%%-*} ;;
    -c | --cpus-per-task) export SLURM_CPUS_PER_TASK="$value" ;;
    -D | --chdir) folder=$value ;;
    -i | --input) input=$value ;;
    -o | --output) output=$value ;;
    -e | --error) error=$value ;;
    --open-mode) [ "$value" = append ] && append=1 ;;
    --export)
        while [ -n "$value" ]; do
            item=${value%%,*}; value=${value#"$item"}; value=${value#,}
            case $item in *=*) export "$item" ;; esac
        done ;;
    --multi-prog | --container* | --het-group) refuse "$option is not supported" ;;
    esac
done
[ "$nodes" = 1 ] || refuse "this step needs $nodes hosts"
[ "$tasks" = 1 ] || refuse "this step has $tasks tasks"
[ $# -gt 0 ] || { echo 'srun: no command given' >&2; exit 1; }
filled() {
    rest=$1 path=''
    while [ "$rest" != "${rest#*%?}" ]; do
        path=$path${rest%%\%*} rest=${rest#*%}
        case $rest in
        j*) path=$path$SLURM_JOB_ID ;;
        J*) path=$path$SLURM_JOB_ID.$$ ;;
        s*) path=$path$$ ;;
        A*) path=$path${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID} ;;
        a*) path=$path${SLURM_ARRAY_TASK_ID:-4294967294} ;;
        x*) path=$path$SLURM_JOB_NAME ;;
        u*) path=$path$SLURM_JOB_USER ;;
        N*) path=$path$SLURMD_NODENAME ;;
        [nt]*) path=${path}0 ;;
        %*) path=$path% ;;
        *) path=$path%; continue ;;
        esac
        rest=${rest#?}
    done
    path=$path$rest
    case $1 in none) path=/dev/null ;; esac
}
[ -z "$folder" ] || cd -- "$folder" || exit 1
case $input in '' | all | 0) ;; *) filled "$input"; exec <"$path" ;; esac
case $output in '' | all | 0) ;; *)
    filled "$output"; [ -n "$append" ] || : >"$path"; exec >>"$path" 2>&1 ;;
esac
case $error in '' | all | 0) ;; *)
    filled "$error"; [ -n "$append" ] || : >"$path"; exec 2>>"$path" ;;
esac
export SLURM_NTASKS=1 SLURM_NPROCS=1 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_ID=$$
exec "$@"
"""
_MODULE = """#!/bin/sh
echo "maxrm: this host has no environment modules, so 'module $*' did nothing" >&2
"""


def add_dialect_files(
    dialect: str | None, folder: str, environment: dict[bytes, bytes], cpus: int
) -> None:
    """Put what the dialect needs in the attempt's private folder, and name it in `environment`."""
    if dialect not in ("slurm", "pbs"):
        return
    # A real `module` must be found first, but never a real srun, which would go to a cluster.
    path = [environment.get(b"PATH", os.fsencode(os.defpath))]
    path.append(_program(f"{folder}/last", "module", _MODULE))
    if dialect == "slurm":
        path.insert(0, _program(f"{folder}/first", "srun", _srun()))
    else:
        environment[b"PBS_NODEFILE"] = os.fsencode(f"{folder}/nodes")
        with open(f"{folder}/nodes", "w") as nodes:
            nodes.write(f"{os.uname().nodename}\n" * cpus)
    environment[b"PATH"] = b":".join(path)


def _srun() -> str:
    valued = [f"--{name}" for name, follows in SRUN.items() if follows == "="]
    valued += [f"-{letter}" for letter, name in SRUN_LETTERS.items() if SRUN[name] == "="]
    switches = "".join(letter for letter, name in SRUN_LETTERS.items() if not SRUN[name])
    return _SRUN.replace("VALUED", "|".join(valued)).replace("SWITCHES", switches)


def _program(folder: str, name: str, text: str) -> bytes:
    os.makedirs(folder, 0o700, exist_ok=True)
    with open(f"{folder}/{name}", "w") as program:
        program.write(text)
    os.chmod(f"{folder}/{name}", 0o700)
    return os.fsencode(folder)
