import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from maxrm.client.job_files import read_job_file
from maxrm.formats.jobs.text import read_lines
from maxrm.model.errors import InvalidInput

SAMPLES = {
    "slurm": "#!/bin/sh\n# caf@\n#SBATCH -c 2 # caf@\n#SBATCH --time 5\necho hi\n",
    "pbs": "# caf@\n#PBS -l ncpus=2 # caf@\n#PBS -l walltime=5:00\necho hi\n",
    "condor": "# caf@\nexecutable = /bin/echo\nrequest_cpus = 2\n+MaxRuntime = 300\nqueue 1\n",
    None: "#!/bin/sh\n# caf@\n#MAXRM --cpus 2 # caf@\n#MAXRM --time=5m\necho hi\n",
}
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "latin-1": lambda text: text.replace("@", "é\x85").encode("latin-1"),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("dialect", SAMPLES)
def test_how_a_file_was_saved_does_no_harm(read, dialect, form):
    file = read(SAVED_AS[form](SAMPLES[dialect]))
    (spec,) = file.specs
    assert (spec.dialect, spec.cpus, spec.time_limit_s, file.warnings) == (dialect, 2, 300, ())
    assert replace(spec, script=None) == replace(read(SAMPLES[dialect]).specs[0], script=None)
    if dialect != "condor":
        assert spec.script.startswith(b"#!/bin/") and b"\r" not in spec.script


def test_own_directives_take_the_flags_of_the_command_line(read):
    Path("names").write_text("a\nb c\n")
    text = "#MAXRM --each-line names --tag x\n  #MAXRM --tag y --env 'A=b c' --no-restart\nls\n"
    (spec,) = read(text, "{line}", tags=("z",)).specs
    assert (spec.lines, spec.tags, spec.env) == (("a", "b c"), ("x", "y", "z"), {"A": "b c"})
    assert (spec.restart, spec.command) == (False, ("job", "{line}"))


@pytest.mark.parametrize(
    ("directive", "cause"),
    [("--cpu 2", "did you mean --cpus"), ("--time 30", "ambiguous"), ("--cpus 0", "from 1")],
)
def test_a_wrong_flag_is_refused_by_line(read, directive, cause):
    with pytest.raises(InvalidInput, match=f"^job, line 2: .*{cause}"):
        read(f"#!/bin/sh\n#MAXRM {directive}\ntrue\n")


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1).filter(str.strip))
def test_any_quoted_value_arrives_whole(read, name):
    assert read(f"#MAXRM --name {shlex.quote(name)} # note\ntrue\n").specs[0].name == name


@given(st.sampled_from([b"", b"#!/bin/sh\n#MAXRM ", b"#SBATCH ", b"\xff\xfe"]), st.binary())
def test_any_bytes_are_read_or_refused(read, start, data):
    try:
        assert read(start + data).specs[0].script.startswith(b"#!")
    except InvalidInput as error:
        assert str(error).startswith("job")


def test_directives_of_other_systems_are_pointed_out(read):
    file = read("#!/bin/sh\n#$ -cwd\n#BSUB -n 4\n#PBS -N a\n#SBATCH -J b\n#$ is a prompt\ntrue\n")
    assert [warning[:11] for warning in file.warnings] == [f"job, line {n}" for n in (2, 3, 4)]
    assert file.specs[0].name == "b"


def test_a_script_with_an_archive_at_its_end_is_copied_exactly(read):
    data = b"#!/bin/sh\nexit\n\0\r\n\xff\x1a"
    assert read(data).specs[0].script == data


def test_a_python_script_still_finds_the_modules_beside_it(read, folder):
    (spec,) = read("import helper\n", file="fit.py").specs
    assert spec.script.startswith(b"#!/usr/bin/env python3\n")
    assert spec.env["PYTHONPATH"].split(":")[0] == str(folder)


def test_a_compiled_program_is_run_where_it_lies(folder):
    (spec,) = read_job_file("/bin/true", ["a"]).specs
    assert (spec.command, spec.script) == (("/bin/true", "a"), None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [("\n", "empty"), (b"\0\1", "neither"), ("#" * 600_000, "512 KiB")],
    ids=range(3),
)
def test_a_file_that_is_no_job_is_refused(read, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(content)


def test_lines_are_kept_as_they_stand_less_the_blank_ones(folder):
    Path("lines").write_bytes(b"\xef\xbb\xbf a b\r\n\r\n#c\x0c\xff\r\n")
    assert read_lines("lines") == (" a b", "#c\x0c\udcff")
    Path("lines").write_text("\n")
    with pytest.raises(InvalidInput, match="no lines"):
        read_lines("lines")
