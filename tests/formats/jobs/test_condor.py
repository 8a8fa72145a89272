import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maxrm.formats.jobs.condor.values import parse_arguments, parse_environment
from maxrm.model.errors import InvalidInput
from maxrm.model.spec import JobSpec
from maxrm.model.spec_checks import check_spec


def description(*lines, queue="queue"):
    return "\n".join(["Executable = /bin/echo", *lines, queue, ""])


@pytest.fixture(scope="module")
def arguments(read, tasks):
    return lambda *lines, **how: [t["arguments"] for t in tasks(read(description(*lines, **how)))]


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("REQUEST_CPUS=4", {"cpus": 4}),
        ("request_memory = 2 GB", {"memory_mib": 2048}),
        ("RequestMemory = 512", {"memory_mib": 512}),
        ("request_memory = 2 * 1024", {"memory_mib": 2048}),
        ("request_GPUs = 1", {"gpus": 1}),
        ("checkpoint_exit_code = 85", {"checkpoint_exit_code": 85}),
        ("max_retries = 3", {"retries": 3}),
        ("hold = True", {"hold": True}),
        ('+JobFlavour = "longlunch"', {"time_limit_s": 7200}),
        ("transfer_input_files = a, b c,d/", {"stage_in": ("a", "b c", "d/")}),
        ("transfer_output_files = r.txt", {"stage_out": ("r.txt",)}),
        ("transfer_input_files = a\nshould_transfer_files = NO", {"stage_in": ()}),
        ('requirements = (OpSys == "LINUX") && (TARGET.Arch=="X86_64")', {"arch": "x86_64"}),
        (
            'Requirements = (OpSys == "LINUX" && Memory >= 1024)',
            {"os": "linux", "memory_mib": 1024},
        ),
        ('requirements = Machine != "a" && Machine =!= "b"', {"exclude": ("a", "b")}),
        ('requirements = Machine == "ws1"', {"host": "ws1"}),
        ("universe = Vanilla\ngetenv = true", {"dialect": "condor", "tasks": ()}),
    ],
)
def test_a_command_means_what_the_manual_says(read, line, fields):
    file = read(description(line))
    assert {field: getattr(file.specs[0], field) for field in fields} == fields
    assert file.warnings == ()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("docker_image = debian", "containers"),
        ('transfer_output_remaps = "a"', "OLD = NEW"),
        ("transfer_input_files = https://example.org/a", "URL"),
        ('requirements = OpSys > "LINUX" || OpSys == "OSX"', "cannot honour"),
        ("request_memory = ifThenElse(MemoryUsage > 2, 4, 2)", "not a number"),
        ("request_cpus = 0", "must be from 1"),
        ('arguments = "a', "closing"),
        ('arguments = a "b"', "double quote"),
        ("arguments = $$(OpSys)", "attribute of the host"),
        ("arguments = $RANDOM_CHOICE(1,2)", "RANDOM_CHOICE"),
        ("arguments = $(a)\na = $(b)\nb = $(a)", "without end"),
        ("just words", "neither"),
        ("queue 300000", "limit"),
        ("queue x from missing.txt", "cannot read missing.txt"),
        ("queue x in (a", "never closed"),
        ("include : other", "cannot read other"),
        ("queue x from false |", "exited with 1"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_line(read, line, cause):
    with pytest.raises(InvalidInput, match=f"^job, line 2: .*{cause}"):
        read(description(line))


def test_a_file_that_queues_nothing_is_refused(read):
    with pytest.raises(InvalidInput, match="no queue statement"):
        read(description(queue=""))
    with pytest.raises(InvalidInput, match="line 2: this queues no job"):
        read(description(queue="queue f matching *.none"))


def test_what_does_not_apply_gets_one_warning_with_its_line(read):
    lines = ["log = x", "requirements = HasJava", "reqest_cpus = 2", "n = 1", "args = $(n)$(m)"]
    warnings = read(description(*lines, queue="queue 50\noutput = late")).warnings
    assert [warning[:11] for warning in warnings] == [f"job, line {n}" for n in (2, 3, 4, 6, 8)]
    assert "did you mean request_cpus?" in warnings[2]


def test_both_syntaxes_of_arguments_and_environment_are_read():
    assert parse_arguments(r"""a \"b\" 'c d'""") == ["a", '"b"', "'c", "d'"]
    assert parse_arguments('''"a ""b"" 'it''s so' '' \\n"''') == ["a", '"b"', "it's so", "", "\\n"]
    assert parse_environment('''"A=1 B=""2"" C='x y'"''') == {"A": "1", "B": '"2"', "C": "x y"}
    assert parse_environment("A=1;B='x y'") == {"A": "1", "B": "'x y'"}


@given(st.lists(st.text("ab '\"\t\\;=", max_size=6), max_size=5))
def test_any_words_survive_the_new_syntax(words):
    quoted = " ".join("'" + word.replace("'", "''") + "'" for word in words)
    assert parse_arguments('"' + quoted.replace('"', '""') + '"') == words


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["arguments = $(a:x) $(B:y)", "b = set"], ["x", "set"]),
        (["a = 1", "a = $(a) 2", "arguments = $(a:$(b))"], ["1", "2"]),
        (["arguments = $(Cluster).$(Process) $(ClusterId).$(ProcId)"], ["17.0", "17.0"]),
        (
            ["arguments = $(DOLLAR)(a) $HOME {task} $ENV(HOME)"],
            ["$(a)", "$HOME", "{task}", "/home/ann"],
        ),
        (["n = $(Process) + 7 / 2", "arguments = $INT(n,%03d) $$([$(Process)+1])"], ["003", "1"]),
        (["f = /a/b/c.dat", "arguments = $Fn(f) $Fnx(f) $Fp(f)"], ["c", "c.dat", "/a/b/"]),
        (["arguments = $BASENAME(/a/b.c) $Fxb(b.c) $Fdb(/a/b/c)"], ["b.c", "c", "b"]),
        (["arguments = $ENV(UNSET_HERE) $ENV(UNSET_HERE:x)"], ["UNDEFINED", "x"]),
        (["arguments = a \\", "# between", "  b # c"], ["a", "b", "#", "c"]),
        (["if defined z", "args = a", "elif true", "args = b", "else", "args = c", "endif"], ["b"]),
    ],
)
def test_macros_are_filled_in(arguments, lines, words):
    assert arguments(*lines) == [words]


@pytest.mark.parametrize(
    ("queue", "expected"),
    [
        ("Queue 2", ["0", "1"]),
        ("queue a in (x, y z)", ["0 x", "1 y", "2 z"]),
        ("queue 2 a in x,y", ["0 x", "1 x", "2 y", "3 y"]),
        ("queue a in [1:] (\n x\n y\n)", ["0 y"]),
        ("queue a,b from (\n x, y z\n # no\n w\n)", ["0 x y z", "1 w"]),
        ("queue a, b from list.txt", ["0 x 1", "1 y 2"]),
        ("queue from list.txt", ["0 x 1", "1 y,2"]),
        ("queue a matching *.dat", ["0 1.dat", "1 2.dat/"]),
        ("queue a matching files *.dat", ["0 1.dat"]),
        ("queue a matching dirs *.dat", ["0 2.dat/"]),
        ("queue 2\na = again\nqueue", ["0", "1", "2 again"]),
        ("queue arguments in (p q)", ["p", "q"]),
    ],
)
def test_queue_statements_make_the_jobs_that_they_list(arguments, queue, expected):
    Path("list.txt").write_bytes(b"\xef\xbb\xbfx 1\r\n\r\ny,2\r\n")
    Path("1.dat").touch()
    os.makedirs("2.dat", exist_ok=True)
    found = arguments("arguments = $(Process) $(a:) $(b:) $(Item:)", queue=queue)
    assert [" ".join(words) for words in found] == expected


def test_an_item_keeps_its_place_in_a_sliced_list(arguments):
    found = arguments("arguments = $(ItemIndex) $(Step)", queue="queue 2 in [1:] (a b)")
    assert found == [["1", "0"], ["1", "1"]]


def test_each_process_has_its_own_folder_files_and_variables(read, tasks, folder):
    text = (
        "executable = bin/fit\ninitialdir = run$(Process)\ninput = in\noutput = o.$(Cluster)\n"
        'environment = "N=$(Process)"\ntransfer_input_files = $(Process).dat\nqueue\n'
        "input =\nqueue\n"
    )
    file = read(text)
    first, second = tasks(file)
    assert [spec.command[0] for spec in file.specs] == [f"{folder}/bin/fit"]
    assert (first["input"], second["input"]) == (f"{folder}/run0/in", None)
    assert (second["folder"], second["output"]) == (f"{folder}/run1", f"{folder}/run1/o.17")
    assert (second["env"]["N"], second["staging"]) == ("1", (("1.dat",), ()))


def test_processes_with_other_resources_become_another_job(read):
    specs = read(description("queue 2", "request_cpus = 4", queue="queue")).specs
    assert [(spec.tasks, spec.cpus) for spec in specs] == [((0, 1), 1), ((2,), 4)]


def test_words_after_the_file_define_macros(read, tasks):
    assert tasks(read(description("arguments = $(n:1)"), "n=5"))[0]["arguments"] == ["5"]


def test_an_executable_script_that_cannot_run_as_it_is_gets_copied(read):
    Path("run.sh").write_bytes(b"#!/bin/sh\r\necho hi\r\n")
    assert read("executable=run.sh\nqueue\n").specs[0].script == b"#!/bin/sh\necho hi\n"


def test_a_shell_script_that_writes_a_submit_file_is_a_script(read):
    text = "cat >x <<END\nexecutable = a\nqueue\nEND\n"
    assert read(text).specs[0].dialect is None


@pytest.mark.parametrize("line", ["x", "[]", '{"cpus": 9}', '{"command": [1]}', '{"folder": null}'])
def test_a_task_cannot_carry_other_fields(line):
    with pytest.raises(InvalidInput, match="submit file"):
        check_spec(JobSpec(command=("a",), dialect="condor", lines=(line,)))


_PIECES = [*"$()[],:=\\\"' 12a+/%\n", "queue ", " in ", " from ", "if ", "$INT(", "$CHOICE(", "$(a"]


@given(
    st.sampled_from(["", "arguments = ", "requirements = ", "request_memory = ", "queue ", "env="]),
    st.lists(st.sampled_from(_PIECES), max_size=10),
)
def test_any_statement_is_read_or_refused_with_its_place(read, start, pieces):
    try:
        assert read(description(start + "".join(pieces))).specs[0].dialect == "condor"
    except InvalidInput as error:
        assert str(error).startswith(("job, line ", "job has "))


def test_includes_commands_and_the_macros_of_names_are_read(read):
    with open("common", "w") as file:
        file.write("executable = /bin/echo\n")
    text = """include : common
arguments = $BASENAME(f,.tar.gz) $(JobId)
requirements = Memory >= 100 && (Machine == "a" || Machine == "b")
transfer_output_files = ""
transfer_output_remaps = "out = results/$(f); a\\;b = c"
queue f from echo in/x.tar.gz |
"""
    (spec,) = read(text).specs
    assert spec.command == ("/bin/echo", "x", "$(Cluster).0")
    assert [(each.host, each.memory_mib) for each in spec.alternatives] == [("a", 100), ("b", 100)]
    assert spec.stage_out == ("/dev/null",)
    assert spec.renames == {"out": "results/in/x.tar.gz", "a;b": "c"}
