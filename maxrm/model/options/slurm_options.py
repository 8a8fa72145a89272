"""The options of sbatch and srun, as their manuals list them."""


def _table(text: str) -> dict[str, str]:
    """Each name with what follows it: "=" a value, "?" a value only if attached, "" nothing."""
    return {word.rstrip("=?"): word[len(word.rstrip("=?")) :] for word in text.split()}


def _letters(text: str) -> dict[str, str]:
    return {word[0]: word[2:] for word in text.split()}


_BOTH = """
    account= acctg-freq= bb= bbf= begin= chdir= cluster-constraint= clusters= comment= constraint=
    container= container-id= contiguous core-spec= cores-per-socket= cpu-freq= cpus-per-gpu=
    cpus-per-task= deadline= delay-boot= dependency= distribution= error= exclude= exclusive?
    export= extra= extra-node-info= gid= gpu-bind= gpu-freq= gpus= gpus-per-node= gpus-per-socket=
    gpus-per-task= gres= gres-flags= help hint= hold input= job-name= licenses= mail-type=
    mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mincpus= network= nice? no-kill?
    nodefile= nodelist= nodes= ntasks= ntasks-per-core= ntasks-per-gpu= ntasks-per-node=
    ntasks-per-socket= oom-kill-step? open-mode= output= overcommit oversubscribe partition= power=
    prefer= priority= profile= propagate? qos= quiet reboot reservation= resv-ports? segment=
    signal= sockets-per-node= spread-job switches= tasks-per-node= test-only thread-spec=
    threads-per-core= time= time-min= tmp= tres-bind= tres-per-task= uid= usage use-min-nodes
    verbose version wckey=
"""
_BOTH_LETTERS = """
    A:account B:extra-node-info b:begin C:constraint c:cpus-per-task D:chdir d:dependency e:error
    F:nodefile G:gpus H:hold h:help i:input J:job-name k:no-kill L:licenses M:clusters
    m:distribution N:nodes n:ntasks O:overcommit o:output p:partition Q:quiet q:qos S:core-spec
    s:oversubscribe t:time V:version v:verbose w:nodelist x:exclude
"""

SBATCH = _table(
    f"""{_BOTH} array= batch= export-file= get-user-env? ignore-pbs kill-on-invalid-dep= no-requeue
    parsable requeue? share stepmgr wait wait-all-nodes= workdir= wrap="""
)
SBATCH_LETTERS = _letters(f"{_BOTH_LETTERS} a:array W:wait")

# The variables that stand for options of sbatch. Most have the option's name.
SBATCH_VARIABLES = {
    f"SBATCH_{name.upper().replace('-', '_')}": name
    for name in """
        account constraint cpus-per-gpu error exclusive export gpus gpus-per-node gpus-per-task gres
        input job-name mem-per-cpu mem-per-gpu no-requeue open-mode output partition qos requeue
        reservation signal wckey
    """.split()  # noqa: SIM905
} | {"SBATCH_ARRAY_INX": "array", "SBATCH_MEM_PER_NODE": "mem", "SBATCH_TIMELIMIT": "time"}
SRUN = _table(
    f"""{_BOTH} accel-bind= bcast? bcast-exclude= compress? cpu-bind= cpu_bind= disable-status
    epilog= exact het-group= immediate? jobid= kill-on-bad-exit? label mpi= msg-timeout= multi-prog
    no-allocate overlap preserve-env prolog= pty? quit-on-interrupt relative= send-libs?
    slurmd-debug= task-epilog= task-prolog= threads= unbuffered wait="""
)
SRUN_LETTERS = _letters(
    f"""{_BOTH_LETTERS} E:preserve-env I:immediate K:kill-on-bad-exit l:label r:relative T:threads
    u:unbuffered W:wait X:disable-status Z:no-allocate"""
)
