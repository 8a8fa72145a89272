import subprocess

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maxrm.cli.options.job_flags import COMMAND_SETTINGS, job_flags, job_spec
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flag_values import format_array, parse_array
from maxrm.model.options.flags import command_line, spec_of
from maxrm.model.options.host_ranges import format_hosts, parse_hosts
from maxrm.model.spec import JobSpec
from maxrm.model.tasks.expansion import TaskIdentity, command_of, variables_of


@click.command(context_settings=COMMAND_SETTINGS)
@job_flags()
@click.argument("words", nargs=-1)
def verb(words, fields):
    return job_spec(words, fields)


def parse(*words):
    return verb.main(list(words), standalone_mode=False)


_texts = st.text("ab -=,'\n", min_size=1).filter(str.strip)
_specs = st.builds(
    JobSpec,
    command=st.tuples(_texts, st.text()).filter(lambda words: "\0" not in words[1]),
    name=st.none() | _texts,
    cpus=st.integers(1, 99),
    memory_mib=st.none() | st.integers(1, 10**7),
    time_limit_s=st.none() | st.integers(1, 10**8).map(lambda n: n / 4),
    min_speed=st.none() | st.floats(0, 100),
    tags=st.sampled_from([(), ("a", "b")]),
    env=st.dictionaries(st.sampled_from("AB"), _texts),
    stage_in=st.lists(_texts, unique=True).map(tuple),
    tasks=st.sets(st.integers(0, 30)).map(sorted).map(tuple),
    max_running=st.none() | st.integers(1, 9),
    start_at=st.none() | st.integers(10**9, 2 * 10**9),
    priority=st.integers(-1000, 1000),
    movable=st.none() | st.booleans(),
    restart=st.booleans(),
    checkpoint_every_s=st.sampled_from([None, 0, 90]),
    checkpoint_signal=st.none() | st.integers(1, 64),
)


@given(_specs)
def test_the_command_line_of_a_job_makes_that_job(spec):
    assert parse(*command_line(spec)[2:]) == spec


@given(st.sets(st.integers(0, 60), min_size=1).map(sorted))
def test_an_array_is_written_as_it_is_read(tasks):
    assert parse_array(format_array(tasks))["tasks"] == tuple(tasks)


def test_flags_set_their_fields():
    spec = parse(
        "--array", "1-7:3%2", "--at", "night", "--after", "3,4", "--after", "5", "ls", "-l"
    )
    assert (spec.tasks, spec.max_running, spec.at_night) == ((1, 4, 7), 2, True)
    assert (spec.after, spec.command) == (("3", "4", "5"), ("ls", "-l"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--time 30 ls", "--time: .*ambiguous"),
        ("--cpus 0 ls", "--cpus: .*from 1"),
        ("--cpus many ls", "--cpus: .*whole number"),
        ("--min-speed nan ls", "not a number"),
        ("--array 5-1 ls", "upwards"),
        ("--array 1-100000000000000 ls", "limit"),
        ("--env A ls", "NAME=value"),
        ("--checkpoint-signal NONE ls", "not a signal"),
        ("--movable --not-movable ls", "contradicts"),
        ("--shell ls ls", "not both"),
        ("--cpus 2", "no command"),
    ],
)
def test_a_wrong_flag_is_wrong_usage(words, cause):
    with pytest.raises(click.UsageError, match=cause):
        parse(*words.split())


def test_host_ranges_keep_their_width_and_have_a_limit():
    assert parse_hosts("a, ws[09-10,3]x") == ("a", "ws09x", "ws10x", "ws3x")
    for text in ("a[1-999][1-999]", "a[1", "a[2-1]"):
        with pytest.raises(InvalidInput):
            parse_hosts(text)


@pytest.mark.parametrize(
    ("hosts", "listed"),
    [
        ("a a ws1", "a,a,ws1"),
        ("ws08 ws09 ws10 ws12 ws3 big", "ws[08-10,12,3],big"),
        ("n1 n1 n2", "n[1,1-2]"),
        ("n999999999 n1000000000", "n999999999,n1000000000"),
    ],
)
def test_a_list_of_hosts_is_written_short_and_read_back_in_its_order(hosts, listed):
    assert format_hosts(hosts.split()) == listed
    assert list(parse_hosts(listed)) == hosts.split()


def output_of(script, line):
    spec, who = spec_of((), {"shell": script, "lines": (line,)}), TaskIdentity(1, 1, line, "ann")
    return subprocess.check_output(
        command_of(spec, who), env=variables_of(spec, who, "h"), text=True
    )


@pytest.mark.parametrize(
    "word", ["{line}", '"{line}"', "'{line}'", '"$(printf %s {line})"', "\\'{line}", '"\'"{line}']
)
def test_a_line_is_one_word_and_never_code_for_the_shell(word):
    line = "a  b; echo $(echo c) 'd\" * {task}"
    assert output_of(f"printf '<%s>' {word}", line).replace("<'", "<") == f"<{line}>"


def test_a_shell_line_that_is_only_the_line_runs_it():
    assert output_of("{line}", "echo a; echo b") == "a\nb\n"
