import getpass
import subprocess

import pytest

from maxrm.client import InvalidInput, read_crontab

SAMPLE = """\
# nightly work
SHELL=/bin/sh
GREETING = "good  night "
  30 2 * * Mon-Sun  backup --all # not a comment
CRON_TZ=europe/berlin
EMPTY=""
@daily\tdate +\\%F
@reboot start-it
0 9 1 JAN,jul 7 cat%Dear $USER,%%100\\% done
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "tab").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_crontab(tmp_path / "tab", **{"zone": "UTC"} | options)

    return read


def test_each_line_gets_the_settings_above_it(read):
    first, second, third = read(SAMPLE).entries
    assert [entry.line for entry in (first, second, third)] == [4, 7, 9]
    assert (first.spec.expression, first.spec.zone) == ("30 2 * * Mon-Sun", "UTC")
    assert first.spec.job.command == ("/bin/sh", "-c", "backup --all # not a comment")
    assert first.spec.job.env == {"SHELL": "/bin/sh", "GREETING": "good  night "}
    assert (second.spec.expression, second.spec.zone) == ("@daily", "Europe/Berlin")
    assert (second.spec.job.command[2], second.spec.job.env["EMPTY"]) == ("date +%F", "")


def test_what_follows_a_percent_sign_reaches_the_command_as_its_input(read):
    command = read(SAMPLE).entries[2].spec.job.command
    assert subprocess.check_output(command) == b"Dear $USER,\n\n100% done\n"


@pytest.mark.parametrize(
    "command, text, input",
    [
        (r"echo 'a\\b' 'c\d'", r"echo 'a\b' 'c\d'", None),
        (r"cat%one%t\%wo\\x\y\\%three", "cat", "one\n" + r"t%wo\\x\y\%three" + "\n"),
        ("cat%one%", "cat", "one\n"),
        (r"echo 'x'\\%foo", "echo 'x'\\", "foo\n"),
    ],
)
def test_backslashes_and_percent_signs_go_as_in_debians_cron(read, command, text, input):
    [entry] = read(f"@daily {command}").entries
    assert text in entry.spec.job.command and entry.input == input


def test_a_job_starts_as_under_cron_and_not_with_the_importers_variables(read, monkeypatch):
    monkeypatch.setenv("SECRET", "1")
    job = read("HOME=/srv\nSHELL=/bin/bash\nLOGNAME=x\n@hourly cd /a && A=1 ./go", cpus=2)
    job = job.entries[0].spec.job
    assert (job.name, job.folder, job.cpus, job.command[0]) == ("go", "/srv", 2, "/bin/bash")
    variables = job.environment | job.env
    assert variables.keys() == {"HOME", "LOGNAME", "USER", "PATH", "SHELL"}
    assert (variables["LOGNAME"], variables["PATH"]) == (getpass.getuser(), "/usr/bin:/bin")


@pytest.mark.parametrize(
    "data",
    [
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", "\r").encode(),
        SAMPLE.replace("\n", "\r\n").encode("utf-16"),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.rstrip().encode(),
        SAMPLE.replace("nightly", "nächtliche").encode("latin-1"),
    ],
)
def test_a_crontab_reads_the_same_however_it_was_saved(read, data):
    assert read(data) == read(SAMPLE)


@pytest.mark.parametrize(
    "line, words",
    [
        ("@REBOOT x", "@reboot is left out"),
        ("MAILTO=me", "no mail is sent"),
        ("RANDOM_DELAY=5", "not delayed"),
        ("@daily tar cf $(date +%F).tar .", "write \\%"),
        ("@daily root true", "did you mean --system"),
    ],
)
def test_what_cannot_be_honoured_is_named_by_line(read, line, words):
    [warning] = read(f'MAILTO=""\n\n{line}\n').warnings
    assert "tab, line 3: " in warning and words in warning


def test_a_system_crontab_has_a_user_column_and_only_ones_own_lines_are_taken(read):
    text = f"17 * * * *\t{getpass.getuser()}  a b\n-@weekly olga c\n"
    crontab = read(text, system=True)
    found = [(e.user, e.spec.job.command[2], e.importable) for e in crontab.entries]
    assert found == [(getpass.getuser(), "a b", True), ("olga", "c", False)]
    assert "line 2: it is left out, as it is olga's" in crontab.warnings[0]
    assert all(entry.importable for entry in read(text, system=True, as_me=True).entries)


def test_a_random_range_is_settled_the_same_way_each_time(read):
    first, again = (read("6~15 ~ * * * x").entries[0].spec.expression.split() for _ in range(2))
    assert first == again and 6 <= int(first[0]) <= 15 and 0 <= int(first[1]) <= 23


def test_every_wrong_line_is_named(read):
    lines = ["61 * * * * a", "@daily ok", "* * * * *", "CRON_TZ=Mars", "A='b", "0 0 2 * * * c", "-"]
    with pytest.raises(InvalidInput) as raised:
        read("\n".join(lines))
    numbers = [line.split("line ")[1][0] for line in str(raised.value).splitlines()]
    assert numbers == list("134567")
    with pytest.raises(InvalidInput, match="not a crontab"):
        read(b"\x7fELF\0\0")
