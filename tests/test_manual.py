"""The manual is true: its links lead somewhere, its commands parse, and its examples run."""

import ast
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import click
import pytest

from maxrm.cli.main import maxrm
from maxrm.client.management.lifecycle import check_pool_file
from maxrm.model.options.flags import FLAGS

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = FENCE.findall((CHECKOUT / page).read_text())
    return [text for language, text in found if language in languages]


def block_with(page, words):
    return next(text for text in blocks(page, "", "sh", "python") if words in text)


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(text):
    """The words after `maxrm` of each command in some lines of shell."""
    for line in text.replace("\\\n", " ").splitlines():
        if not re.search(r"(^|[$|&(;] ?)maxrm ", line):
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        simple = [[]]
        for word in lexer:
            if word.strip("();<>|&") and word != "$":
                simple[-1].append(word)
            else:
                simple.append([])
        yield from (words[1:] for words in simple if words[:1] == ["maxrm"])


def parse(words):
    """Has the real command read the words and the job flags' values, but do nothing."""
    command, context = maxrm, None
    while isinstance(command, click.Group) and not words[0].startswith("-"):
        context = click.Context(command, context)
        _, command, words = command.resolve_command(context, list(words))
    given = command.make_context(command.name, list(words), context).params
    for flag in FLAGS:
        values = given.get("flag_" + flag.name.replace("-", "_"))
        for value in values if isinstance(values, tuple) else ():
            flag.read(value)


def check_mention(words):
    """A command in running text may lack arguments, but its verbs and flags must exist."""
    command = maxrm
    while isinstance(command, click.Group) and words and re.fullmatch("[a-z]+", words[0]):
        _, command, words = command.resolve_command(click.Context(command), words)
    options = [option for option in command.params if not getattr(option, "hidden", False)]
    known = {"--help", *(name for o in options for name in (*o.opts, *o.secondary_opts))}
    own = words[: words.index("--")] if "--" in words else words
    assert {word.partition("=")[0] for word in own if word.startswith("--")} <= known


def faults(check, cases):
    found = {}
    for words in cases:
        try:
            check(words)
        except Exception as error:
            found[shlex.join(words)] = getattr(error, "message", "") or repr(error)
    return found


def test_the_checks_notice_a_wrong_command():
    text = "$ maxrm job\nls | maxrm submit --time 5 -- a\nx=$(maxrm cron add --no) # c\nmaxrm jobs"
    assert list(faults(parse, commands(text))) == ["job", "submit --time 5 -- a", "cron add --no"]
    mentions = [["jobs", "--al"], ["owner", "clam"], ["owner", "claim", "--for"]]
    assert list(faults(check_mention, mentions)) == ["jobs --al", "owner clam"]


@each_page
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if re.match(r"\w+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert {page.name for page in PAGES[1:]} <= linked


@each_page
def test_every_command_is_one_that_maxrm_takes(page):
    assert faults(parse, commands("\n".join(blocks(page, "", "sh", "console")))) == {}
    mentions = re.findall(r"`maxrm ([^`]+)`", prose(page))
    assert faults(check_mention, (mention.split() for mention in mentions)) == {}


@each_page
def test_every_pool_file_is_valid_and_all_python_imports_what_exists(page, tmp_path):
    for text in blocks(page, "xml"):
        if "<pool" not in text:
            named = {*re.findall(r'<scheduler host="([^"]+)"', text), "first"}
            hosts = "" if "hostname=" in text else f'<host hostname="{" ".join(named)}"/>'
            text = f"<pool>{hosts}{text}</pool>"
        (tmp_path / "pool.xml").write_text(text)
        assert check_pool_file(str(tmp_path / "pool.xml")).hosts
    for text in blocks(page, "python"):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom):
                exec(ast.unparse(node), {})


@pytest.fixture(scope="module")
def account(module_embedded):
    """With stand-ins for the programs and files that the examples name."""
    programs = ("render", "backup", "clean", "simulate", "fit", "plot")
    for name in programs:
        (module_embedded.folder / name).write_text(f'#!/bin/sh\necho {name} "$@"\n')
        (module_embedded.folder / name).chmod(0o755)
    blender = module_embedded.home / "blender"
    blender.write_text('#!/bin/sh\necho "$@"; for f; do :; done; [ -d frames ] && :> frames/$f; :')
    blender.chmod(0o755)
    module_embedded.env["PATH"] += f":{module_embedded.home}"
    files = {"a.csv": "", "scene.blend": "", "commands.txt": "echo one\necho two\n"}
    for name, text in (files | {"fit.py": "print('fitted')"}).items():
        (module_embedded.folder / name).write_text(text)
    return module_embedded


def run(account, lines, smaller=None):
    """The output of the lines, each of which must succeed, with `smaller` words put in."""
    for words, instead in (smaller or {}).items():
        assert words in lines
        lines = lines.replace(words, instead)
    return account.run("bash", "-e", "-o", "pipefail", "-c", lines).stdout


def test_the_readmes_first_screen_runs(embedded):
    # tests/test_install.py does the installing.
    first = block_with("README.md", "pip install").rpartition("&&")[2]
    assert run(embedded, first).strip() == embedded.sh("hostname")
    assert run(embedded, block_with("README.md", "--array")).endswith("\nframe 3\n")


def test_the_readmes_pool_comes_up(make_rig):
    rig = make_rig("ws01", "ws02")
    rig.write("lab.xml", blocks("README.md", "xml")[0].replace("ws[01-10]", "ws[01-02]"))
    listing = run(rig["ws01"], block_with("README.md", "maxrm up")).splitlines()[-3:]
    assert [line.split()[0] for line in listing] == ["NAME", "ws01", "ws02"]


def test_the_pool_file_of_the_checkout_runs_as_the_manual_says(embedded):
    (embedded.folder / "resources.xml").write_bytes((CHECKOUT / "resources.xml").read_bytes())
    state = f'<state dir="{embedded.state}"/></pool>'
    embedded.run("sed", "-i", f"s|^</pool>|{state}|", "resources.xml")
    assert "Pool lab is down" in run(embedded, block_with("docs/pool.md", "maxrm check"))


def test_the_batch_examples_run(account):
    first = block_with("docs/jobs.md", "fit.py")
    assert run(account, first, {"--cpus 4 --memory 8G": "--cpus 1 --memory 1G"}) == "fitted\n"
    ids = run(account, block_with("docs/jobs.md", "--each-line"), {"1-250": "1-3"}).split()
    account.maxrm("wait", *ids)
    logs = [account.maxrm("logs", id).stdout.splitlines()[-1] for id in ids]
    assert logs == ["-b s.blend -f 3", "clean a.csv", "two"]


def test_the_dependency_example_runs(account):
    id = run(account, block_with("docs/jobs.md", "--after")).strip()
    account.maxrm("wait", id)
    assert account.maxrm("logs", id).stdout == "plot\n"


def test_the_plain_script_runs(account):
    script = block_with("docs/job-files.md", "#MAXRM")
    id = account.submit("--cpus", "1", "--memory", "1G", "-", input=script)
    account.maxrm("wait", id)
    assert (account.folder / "logs/20.out").read_text() == "fit --seed 20\n"


def test_the_staging_example_runs(account):
    run(account, block_with("docs/staging.md", "--stage-in"), {"1-500": "1-2"})
    assert sorted(file.name for file in account.folder.glob("frames/*")) == ["1", "2"]


def test_the_calendar_examples_run(account):
    id = run(account, block_with("docs/calendar.md", "--at 22:00")).strip()
    account.maxrm("wait", id)
    assert "backup" in run(account, block_with("docs/calendar.md", "cron add"))
    assert account.json("cron", "list") == []


def test_the_backup_example_runs(account):
    id = account.submit("--hold", "--", "true")
    run(account, block_with("docs/spares.md", "admin backup"))
    assert account.job(id)["state"] == "held"


def test_the_python_examples_run(account):
    calls = block_with("docs/python.md", "maxrm.Executor").replace("...", "return seed")
    calls = calls.replace("cpus=2, memory_mib=4096", "cpus=1").replace("1000", "41")
    assert account.python(calls + "print(first + sum(rest))") == "820"
    search = block_with("docs/python.md", "maxrm.joblib")
    assert account.python(search + "print(search.best_params_)") == "{'C': 10}"
    jobs = block_with("docs/python.md", "client.wait").replace("cpus=2", "cpus=1")
    assert account.python(jobs + "print(failed)") == "[]"
