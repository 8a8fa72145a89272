"""The tutorial and the troubleshooting page show real commands, with their real output.

In a `console` block, each line that begins with `$ ` is run, and the lines below it must be what it
prints. A line of `...` stands for any lines, and a measured figure may have any value.
"""

import ast
import itertools
import re
import socket
import subprocess
from functools import partial

import pytest

from tests.rig import eventually
from tests.test_manual import CHECKOUT, blocks, prose

TUTORIAL, TROUBLESHOOTING = "docs/tutorial.md", "docs/troubleshooting.md"
# A reader repeats these until the pool has got as far as the page shows.
ONLY_LOOKS = re.compile(r"maxrm (jobs|logs|show|hosts)\b")
# A number within a word is part of a name, and one that begins a line is a job's id or an attempt's
# number. The latter may vary, because a move that is given up uses a number.
FIGURE = re.compile(r"(?<=[ :-])(\d+m)?\d+(\.\d+)?([smMG]\b)?|^\d+(?= ws\d+ \d{4}-)")
# Test hosts share their processors, so load must neither count as an owner nor choose the host.
SAME_EVERY_TIME = {
    "</pool>": '<owner cpu="off"/><placement cpu="0" predicted-load="0" latency="0"/></pool>',
    '"ws01"': '"ws01" speed="1.2"',
    '"ws02"': '"ws02" speed="1"',
}


def transcript(page):
    """Each command of the page's console blocks, with the output that is shown for it."""
    return re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)


def matches(shown, printed):
    def lines(text):
        return [FIGURE.sub("0", " ".join(line.split())) + "\n" for line in text.splitlines()]

    pattern = "".join("(.*\n)*" if line == "...\n" else re.escape(line) for line in lines(shown))
    return re.fullmatch(pattern, "".join(lines(printed))) is not None


def replay(place, command, shown, **options):
    """Runs one command of a transcript. Only one that is shown to complain may fail."""

    def check():
        done = place.run("bash", "-c", command, stderr=subprocess.STDOUT, check=False, **options)
        assert matches(shown, done.stdout), f"$ {command}\n{done.stdout}"
        assert bool(done.returncode) == shown.startswith("maxrm: "), f"$ {command}\n{done.stdout}"
        return True

    if ONLY_LOOKS.match(command):
        eventually(check, f"the output that is shown for {command!r}", interval=0.3)
    else:
        check()


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("1  ws01  12.5s  1.2G\nmore\nlast\n", True),
        ("1 ws01 1m3s 4M\nlast\n", True),
        ("2 ws01 3s 4M\nlast\n", False),
        ("1 ws02 3s 4M\nlast\n", False),
        ("1 ws01 3s 4M\nlast\nmore\n", False),
    ],
)
def test_only_figures_and_omitted_lines_may_differ_from_a_transcript(printed, expected):
    assert matches("1  ws01  3s  4M\n...\nlast\n", printed) is expected


def test_the_tutorial_moves_a_job_there_and_back(make_rig):
    rig = make_rig("ws01", "ws02")
    (pool_file,), (program,) = blocks(TUTORIAL, "xml"), blocks(TUTORIAL, "python")
    for words, instead in SAME_EVERY_TIME.items():
        pool_file = pool_file.replace(words, instead)
    rig.write("lab.xml", pool_file, user="alice")
    rig.write("count.py", program, user="alice")
    log = rig.home("alice") / "maxrm-1.out"

    def has_counted_on(*hosts):
        names = re.findall(r"on (\w+)\n", log.read_text())
        return tuple(name for name, _ in itertools.groupby(names)) == hosts

    for command, shown in transcript(TUTORIAL):
        if command == "maxrm cancel 1":
            eventually(partial(has_counted_on, "ws01", "ws02", "ws01"), "a step after the claim")
        replay(rig["ws01"], command, shown, user="alice")

    steps = [int(line.split()[1]) for line in log.read_text().splitlines()]
    assert steps == list(range(1, len(steps) + 1))
    assert has_counted_on("ws01", "ws02", "ws01")


def test_the_troubleshooting_examples_print_what_is_shown(embedded):
    (embedded.folder / "simulate").touch(0o755)
    host = socket.gethostname().partition(".")[0]
    for command, shown in transcript(TROUBLESHOOTING):
        replay(embedded, command, shown.replace("ws01", host))


def test_the_messages_that_troubleshooting_quotes_are_in_the_source():
    tables = re.findall(
        r"^\| The message says .*\n((?:\|.*\n)+)", prose(CHECKOUT / TROUBLESHOOTING), re.M
    )
    cells = re.findall(r"^\|([^|]*)", "".join(tables), re.MULTILINE)
    quoted = [
        part.strip() for q in re.findall("`(.*?)`", "".join(cells)) for part in q.split("...")
    ]
    texts = "\n".join(
        node.value
        for file in (CHECKOUT / "maxrm").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    assert len(quoted) > 30
    assert [part for part in quoted if part not in texts] == []
