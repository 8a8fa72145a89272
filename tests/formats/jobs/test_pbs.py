from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maxrm.formats.jobs.pbs import parse_date_time
from maxrm.model.errors import InvalidInput


def script(*directives):
    return "".join(f"#PBS {text}\n" for text in directives) + "true\n"


@pytest.mark.parametrize(
    ("directives", "fields"),
    [
        (["-l walltime=01:30:00"], {"time_limit_s": 5400}),
        (["-l walltime=30:00"], {"time_limit_s": 1800}),
        (["-l walltime=30"], {"time_limit_s": 30}),
        (["-l walltime=1:00:00:00"], {"time_limit_s": 86_400}),
        (["-l nodes=1:ppn=4:gpus=2,mem=2GB"], {"cpus": 4, "gpus": 2, "memory_mib": 2048}),
        (["-l nodes=1:ppn=4, walltime=60"], {"cpus": 4, "time_limit_s": 60}),
        (["-l mem=1gb,\\\nncpus=2"], {"cpus": 2, "memory_mib": 1024}),
        (["-l nodes=ws3:ppn=2"], {"host": "ws3", "cpus": 2}),
        (["-l select=1:ncpus=4:mem=8gb:ngpus=1"], {"cpus": 4, "memory_mib": 8192, "gpus": 1}),
        (["-l select=2:ncpus=2:mem=1gb", "-l place=pack"], {"cpus": 4, "memory_mib": 2048}),
        (["-lncpus=12 -larch=x86_64 -lhost=ws1"], {"cpus": 12, "arch": "x86_64", "host": "ws1"}),
        (["-l arch=linux"], {"os": "linux", "arch": None}),
        (["-l pmem=500mb", "-l nodes=1:ppn=4"], {"memory_mib": 2000}),
        (["-l mem=1073741824"], {"memory_mib": 1024}),
        (["-l mem=1mw"], {"memory_mib": 8}),
        (["-J 2-7:2"], {"tasks": (2, 4, 6)}),
        (["-t 0-2,9%2"], {"tasks": (0, 1, 2, 9), "max_running": 2}),
        (
            ["-W depend=afterok:3.head:4[2],afterany:5[]"],
            {"after": ("3", "4.2"), "after_any": ("5",)},
        ),
        (["-W depend=afterokarray:3[],umask=027"], {"after": ("3",), "umask": 0o27}),
        (["-N fit  # it's named", "-h -r n -V"], {"name": "fit", "hold": True, "restart": False}),
        (["-d /data", "-p 7"], {"folder": "/data", "priority": 7}),
        (["-l wd"], {"folder": "."}),
        (['-F "a b"'], {"command": ("job", "a", "b")}),
    ],
)
def test_a_directive_means_what_the_manual_says(read, directives, fields):
    file = read(script(*directives))
    assert {field: getattr(file.specs[0], field) for field in fields} == fields
    assert file.warnings == ()


@pytest.mark.parametrize(
    ("directive", "cause"),
    [
        ("-l nodes=a+b", "the same on each host"),
        ("-l walltime=1h", "not a PBS time"),
        ("-l mem=4000", "4000 bytes"),
        ("-I", "maxrm shell"),
        ("-W depend=before:3", "before"),
        ("-W stagein=a@b:c", "--stage-in"),
        ("-j yes", "oe or eo or n"),
        ("-y", "no option -y"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_line(read, directive, cause):
    with pytest.raises(InvalidInput, match=f"^job, line 2: .*{cause}"):
        read(script("-N a", directive))


def test_what_does_not_apply_gets_one_warning_with_its_line(read):
    file = read(script("-m abe -M a@b", "-q long@head", "-l waltime=5") + "#PBS -N late\n")
    assert [warning[:11] for warning in file.warnings] == [f"job, line {n}" for n in (1, 3, 5)]
    assert "did you mean walltime?" in file.warnings[1]
    assert [(wish.names, wish.place) for wish in file.wishes] == [(("long",), "job, line 2")]


@pytest.mark.parametrize(
    ("directives", "output", "error"),
    [
        ([], "fit.o17", "fit.e17"),
        (["-j oe"], "fit.o17", "fit.o17"),
        (["-j eo", "-e all"], "all", "all"),
        (["-o logs/", "-e $PBS_JOBNAME-${PBS_JOBID}"], "logs/fit.o17", "fit-17"),
        (["-t 3-4", "-o out"], "out-3", "fit.e17-3"),
        (["-J 3-4", "-o out.^array_index^"], "out.3", "fit.e17.3"),
        (["-o head:out", "-e $HOME/err"], "/home/ann/out", "/home/ann/err"),
    ],
)
def test_output_goes_where_pbs_puts_it(read, tasks, folder, directives, output, error):
    task = tasks(read(script("-N fit", *directives)))[0]
    assert (task["output"], task["error"]) == (str(folder / output), str(folder / error))


def test_a_job_starts_at_home_and_is_told_where_it_came_from(read, tasks, folder):
    task = tasks(read(script("-J 5-6", "-l ncpus=2", "-v A=1,\"B='x,y'\",HOME")))[0]
    expected = {
        "PBS_O_WORKDIR": str(folder), "PBS_O_HOME": "/home/ann", "PBS_JOBID": "17[5]", "A": "1",
        "PBS_ARRAY_INDEX": "5", "PBS_ARRAYID": "5", "PBS_JOBNAME": "job", "NCPUS": "2", "B": "x,y",
    }  # fmt: skip
    assert {key: task["env"][key] for key in expected} == expected
    assert task["folder"] == "/home/ann"


def test_a_script_with_no_shebang_gets_the_login_shell_or_the_one_it_names(read):
    assert read(script("-N a")).specs[0].script.startswith(b"#!/bin/bash\n#PBS")
    assert read(script("-S /bin/csh@mars,/bin/ksh")).specs[0].script.startswith(b"#!/bin/ksh\n")


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("1110", "2027-03-11T11:10"),
        ("1120.30", "2027-03-10T11:20:30"),
        ("091200", "2027-04-09T12:00"),
        ("01021200", "2028-01-02T12:00"),
        ("202905061200", "2029-05-06T12:00"),
    ],
)
def test_a_start_time_is_the_next_one_that_fits(text, moment):
    now = datetime(2027, 3, 10, 11, 15).timestamp()
    assert parse_date_time(text, now) == datetime.fromisoformat(moment).timestamp()


@given(st.integers(1, 256), st.integers(1, 999), st.sampled_from(["-l", "-l ", "-l\t"]))
def test_torque_and_pbs_pro_spell_the_same_job(read, cpus, gib, option):
    forms = [
        [f"nodes=1:ppn={cpus},mem={gib}gb"],
        [f"select=1:ncpus={cpus}:mem={gib * 1024}MB"],
        [f"mem={gib}G", f"ncpus={cpus}"],
    ]
    specs = [read(script(*(option + text for text in form))).specs[0] for form in forms]
    assert {(spec.cpus, spec.memory_mib) for spec in specs} == {(cpus, gib * 1024)}


@given(
    st.sampled_from(["-l ", "-l nodes=", "-l select=", "-l mem=", "-W depend=", "-v ", "-a ", "-"]),
    st.text("0129:=,+-[]'\"\\ajNopt²", max_size=12),
)
def test_any_directive_is_read_or_refused_by_line(read, option, value):
    try:
        assert read(script(option + value)).specs[0].dialect == "pbs"
    except InvalidInput as error:
        assert str(error).startswith("job, line 1: ")


@pytest.mark.parametrize("request_", ["nodes=2:ppn=4,mem=8gb", "select=2:ncpus=4:mem=4gb"])
def test_several_nodes_become_hosts_with_their_share_each(read, request_):
    (spec,) = read(f"#!/bin/sh\n#PBS -l {request_}\n#PBS -W umask=027\ntrue\n").specs
    assert (spec.nodes, spec.cpus, spec.memory_mib, spec.log_mode) == (2, 4, 4096, 0o640)
