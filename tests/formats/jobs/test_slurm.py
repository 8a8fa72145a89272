from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maxrm.formats.jobs.slurm_values import parse_moment, parse_time_limit
from maxrm.model.errors import InvalidInput
from maxrm.model.options.slurm_options import SBATCH


def script(*directives, body="true"):
    return "\n".join(["#!/bin/sh", *(f"#SBATCH {text}" for text in directives), body, ""])


@pytest.mark.parametrize(
    ("directives", "field", "value"),
    [
        (["--cpus-per-task=4"], "cpus", 4),
        (["--cpus-per-task 4"], "cpus", 4),
        (["-c 4"], "cpus", 4),
        (["-c4"], "cpus", 4),
        (["-Hc4"], "hold", True),
        (["--job=abbreviated"], "name", "abbreviated"),
        (["-c 2", "-c 3"], "cpus", 3),
        (["-N 1 -n 2 -c 3"], "cpus", 6),
        (["--nodes=1-4", "--ntasks-per-node=5"], "cpus", 5),
        (["--gpus=2", "--cpus-per-gpu=3"], "cpus", 6),
        (["-J a  # the job's name"], "name", "a"),
        (["-J a#comment"], "name", "a"),
        (['-J "a # b"'], "name", "a # b"),
        (["-t 30"], "time_limit_s", 1800),
        (["-t 30:15"], "time_limit_s", 1815),
        (["-t 2:30:15"], "time_limit_s", 9015),
        (["-t 1-12"], "time_limit_s", 129_600),
        (["-t 1-12:30"], "time_limit_s", 131_400),
        (["-t 1-12:30:15"], "time_limit_s", 131_415),
        (["-t 0"], "time_limit_s", None),
        (["-t UNLIMITED"], "time_limit_s", None),
        (["--mem=4G"], "memory_mib", 4096),
        (["--mem 4gb"], "memory_mib", 4096),
        (["--mem=4000"], "memory_mib", 4000),
        (["--mem=1500K"], "memory_mib", 2),
        (["--mem-per-cpu=2G", "-n 2", "-c 2"], "memory_mib", 8192),
        (["--mem-per-gpu=1G", "-G 3"], "memory_mib", 3072),
        (["--array=1,3,10-16:3%2"], "tasks", (1, 3, 10, 13, 16)),
        (["-a 0-9%2"], "max_running", 2),
        (["--gres=gpu"], "gpus", 1),
        (["--gres=gpu:2"], "gpus", 2),
        (["--gres=gpu:a100:3"], "gpus", 3),
        (["--gres=gpu:a100"], "gpus", 1),
        (["--gpus-per-node=v100:2"], "gpus", 2),
        (["--gpus-per-task=2", "-n 2"], "gpus", 4),
        (["-d afterok:3:4_2,afterany:5"], "after", ("3", "4.2")),
        (["-d afterok:3,afterany:5"], "after_any", ("5",)),
        (["-d 5"], "after_any", ("5",)),
        (["--dependency=afternotok:6"], "after_failure", ("6",)),
        (["-x ws[01-02],big"], "exclude", ("ws01", "ws02", "big")),
        (["-w ws7"], "host", "ws7"),
        (["--no-requeue"], "restart", False),
        (["--open-mode=append"], "append", True),
        (["--nice"], "priority", -100),
        (["-A physics"], "account", "physics"),
    ],
)
def test_a_directive_means_what_the_manual_says(read, directives, field, value):
    file = read(script(*directives))
    assert getattr(file.specs[0], field) == value
    assert file.warnings == ()


@pytest.mark.parametrize(
    ("directives", "line", "cause"),
    [
        (["-w a,b", "-N 3"], 3, "name all 3"),
        (["-c 1", "hetjob"], 3, "no hetjob"),
        (["--tiem=3"], 2, "did you mean --time"),
        (["--cpus=3"], 2, "could be --cpus-per-gpu or --cpus-per-task"),
        (["--time = 30"], 2, "not a Slurm time|not an option"),
        (["--time=1h"], 2, "not a Slurm time"),
        (["--mem=4 G"], 2, "not an option"),
        (["--mem=lots"], 2, "not a Slurm size"),
        (["--mem=1G", "--mem-per-cpu=1G"], 3, "exclude each other"),
        (["-c $N"], 2, "not a whole number"),
        (["-J"], 2, "needs a value"),
        (["-J 'a"], 2, "never closed"),
        (["\N{EN DASH}-time=3"], 2, "typographic dash"),
        (["-d after:1+5"], 2, "delay"),
        (["-d afterok:1?afterok:2,afterany:3"], 2, "not by both"),
        (["-d afterok:$ID"], 2, "--after"),
        (["-a 1-999999999999"], 2, "limit"),
        (["--container=/x"], 2, "containers"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_line(read, directives, line, cause):
    with pytest.raises(InvalidInput, match=f"^job, line {line}: .*({cause})"):
        read(script(*directives))


def test_what_does_not_apply_gets_one_warning_with_its_line(read):
    body = "module load gcc\n#SBATCH -c 8\n"
    file = read(script("--mail-type=BEGIN --mail-user=a@b", "--qos=long", "-p gpu", body=body))
    assert [warning.split(":")[0] for warning in file.warnings] == [
        f"job, line {line}" for line in (2, 3, 5, 6)
    ]
    assert "after the first command, on line 5" in file.warnings[-1]
    assert [wish.warning() for wish in file.wishes] == [
        "job, line 4: ignored, for the pool has no queue gpu"
    ]
    assert file.specs[0].cpus == 1


def test_disabled_directives_are_comments(read):
    file = read("#!/bin/sh\n##SBATCH -c 8\n# SBATCH -c 8\n\n# note\n#SBATCH -J on\ntrue\n")
    assert (file.specs[0].cpus, file.specs[0].name, file.warnings) == (1, "on", ())


@pytest.mark.parametrize("line", [" #SBATCH -c 8", "#sbatch -c 8"])
def test_a_directive_that_slurm_would_overlook_is_pointed_out(read, line):
    file = read(f"#!/bin/sh\n{line}\ntrue\n")
    assert file.specs[0].cpus == 1
    assert file.warnings[0].startswith("job, line 2: ")


def test_file_names_are_filled_in(read, tasks, folder):
    (task,) = tasks(read(script("-J fit", "-o %x-%j-%u-%4j-100%%.out", "-e logs/%A.err", "-D sub")))
    assert task["output"] == f"{folder}/sub/fit-17-ann-0017-100%.out"
    assert task["error"] == f"{folder}/sub/logs/17.err"


def test_both_streams_go_to_slurms_default_file(read, tasks, folder):
    (task,) = tasks(read(script("-J a")))
    assert task["output"] == task["error"] == f"{folder}/slurm-17.out"
    assert tasks(read(script("-a 4")))[0]["error"] == f"{folder}/slurm-17_4.out"


def test_each_task_has_a_numeric_job_id_of_its_own(read, tasks, folder):
    first, second = tasks(read(script("-a 2-6:4", "-o %j", "-e %A_%3a", "-c 2", "--mem=1G")))
    assert first["output"] != second["output"] == f"{folder}/{int(second['env']['SLURM_JOB_ID'])}"
    assert second["error"] == f"{folder}/17_006"
    expected = {
        "ARRAY_JOB_ID": "17", "ARRAY_TASK_ID": "6", "ARRAY_TASK_COUNT": "2", "ARRAY_TASK_MIN": "2",
        "ARRAY_TASK_MAX": "6", "ARRAY_TASK_STEP": "4", "CPUS_PER_TASK": "2", "NTASKS": "1",
        "MEM_PER_NODE": "1024", "SUBMIT_DIR": str(folder), "JOB_NAME": "job", "JOB_NODELIST": "ws1",
    }  # fmt: skip
    assert {key: second["env"][f"SLURM_{key}"] for key in expected} == expected


def test_exported_variables_are_set(read):
    variables = read(script("--export=ALL,A=1,B=\"'x,y'\"")).specs[0].env
    assert (variables["A"], variables["B"]) == ("1", "x,y")


def test_flags_and_own_directives_override_slurms(read, tasks):
    file = read(script("-c 2", "-t 5", "-p gpu", body="#MAXRM --time 1h\ntrue"), cpus=8, queue="q")
    assert (file.specs[0].time_limit_s, file.wishes) == (3600, ())
    assert tasks(file)[0]["env"]["SLURM_CPUS_PER_TASK"] == "8"


@pytest.mark.parametrize(
    ("directives", "nodes", "cpus", "tasks"),
    [
        (["-N 2-4"], 2, 1, "2"),
        (["-n 8", "--ntasks-per-node=4", "-c 2"], 2, 8, "8"),
        (["-N 2", "-n 5"], 2, 3, "5"),
        (["-w a,b"], 2, 1, "2"),
    ],
)
def test_nodes_and_tasks_become_hosts_and_the_cpus_of_each(read, directives, nodes, cpus, tasks):
    (spec,) = read(script(*directives)).specs
    assert (spec.nodes, spec.cpus, spec.env["SLURM_NTASKS"]) == (nodes, cpus, tasks)


def test_a_variable_of_sbatch_overrides_the_script(read, monkeypatch):
    monkeypatch.setenv("SBATCH_TIMELIMIT", "2:00:00")
    (spec,) = read(script("-t 10", "-L matlab@db:2,comsol")).specs
    assert (spec.time_limit_s, spec.uses) == (7200, {"matlab": 2, "comsol": 1})


def test_a_script_for_a_cluster_is_left_for_its_slurm_to_read(read):
    text = script("-N 4", "-J big", "-p gpu", "--site-option", "--mail-type=END", body="srun a")
    file = read(text, cluster="hpc")
    (spec,) = file.specs
    assert (spec.script, spec.name, spec.dialect) == (text.encode(), "big", "slurm")
    assert (spec.cpus, spec.queue, spec.env, file.warnings, file.wishes) == (1, None, {}, (), ())


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("16:00", "2027-03-10T16:00"),
        ("8:30", "2027-03-11T08:30"),
        ("4pm", "2027-03-10T16:00"),
        ("midnight", "2027-03-11T00:00"),
        ("tomorrow", "2027-03-11T00:00"),
        ("now+60", "2027-03-10T11:01"),
        ("now+1hour", "2027-03-10T12:00"),
        ("2027-04-01T12:34:00", "2027-04-01T12:34"),
        ("04/01/27", "2027-04-01T00:00"),
    ],
)
def test_begin_takes_the_manuals_moments(text, moment):
    now = datetime(2027, 3, 10, 11).timestamp()
    assert parse_moment(text, now) == datetime.fromisoformat(moment).timestamp()


@given(st.integers(1, 10**7))
def test_every_form_of_a_time_gives_the_same_seconds(seconds):
    minutes, s = divmod(seconds, 60)
    hours, m = divmod(minutes, 60)
    forms = [f"{minutes}:{s}", f"{hours}:{m:02}:{s:02}", f"{hours // 24}-{hours % 24}:{m}:{s}"]
    assert {parse_time_limit(form) for form in forms} == {seconds}


@given(
    st.integers(1, 512),
    st.sampled_from(["--cpus-per-task=", "--cpus-per-task ", "-c", "-c ", "-c\t"]),
    st.sampled_from(["", " ", "\t# it's", '#"', "  ## -c 9"]),
)
def test_the_spelling_of_an_option_does_not_matter(read, cpus, option, comment):
    assert read(script(f"{option}{cpus}{comment}")).specs[0].cpus == cpus


@pytest.mark.parametrize("value", ["", "=", "=0", "=a:b,[", "=²", "=" + "9" * 5000], ids=range(6))
def test_any_value_of_any_option_is_read_or_refused_by_line(read, value):
    for option in SBATCH:
        try:
            assert read(script(f"--{option}{value}")).specs[0].dialect == "slurm"
        except InvalidInput as error:
            assert str(error).startswith("job, line 2: ")
