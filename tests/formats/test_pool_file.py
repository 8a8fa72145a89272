import contextlib
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maxrm.cli.output import jsonable
from maxrm.client.management.lifecycle import check_pool_file
from maxrm.formats.pool_file_xml import parse_xml
from maxrm.model.errors import InvalidInput
from maxrm.model.pools.config import HostConfig, OwnerConfig, PoolConfig

SHIPPED = Path(__file__).parents[2] / "resources.xml"
LAB = """<?xml version="1.0" encoding="UTF-8"?>
<pool name="lab">
  <owner idle="5m" grace="1m" cpu="20%"/>  <!-- Büro -->
  <jobs lease="2m"/>
  <scheduler host="ws02"/>
  <host hostname="ws[01-02]" tags="matlab"/>
  <host hostname="big" IP="192.0.2.9" cpus="32" memory="128G" speed="2.5" dedicated="true"/>
  <SUN hostname="oscar" IP="192.0.2.7" OS="Solaris 7" owner="olga" department="Économie"/>
</pool>
"""
MEANING = PoolConfig(
    name="lab",
    owner=OwnerConfig(idle_s=300, grace_s=60, cpu_percent=20),
    lease_s=120,
    schedulers=("ws02",),
    hosts=(
        HostConfig(name="ws01", tags=("matlab",)),
        HostConfig(name="ws02", tags=("matlab",)),
        HostConfig(
            name="big", ip="192.0.2.9", cpus=32, memory_mib=131072, speed=2.5, dedicated=True
        ),
        HostConfig(
            name="oscar",
            ip="192.0.2.7",
            os="Solaris",
            release="Solaris 7",
            owner="olga",
            department="Économie",
            tags=("sun",),
        ),
    ),
)
SAVED = {
    "plain": LAB.encode(),
    "bom": LAB.encode("utf-8-sig"),
    "crlf": LAB.replace("\n", "\r\n").encode(),
    "cr": LAB.replace("\n", "\r").encode(),
    "utf-16": LAB.encode("utf-16"),
    "utf-16 with no mark": LAB.encode("utf-16-be"),
    "utf-8 that claims utf-16": LAB.replace("UTF-8", "UTF-16").encode(),
    "windows-1252": LAB.encode("cp1252"),
    "upper case": re.sub(r"</?\w+|\w+=", lambda found: found[0].upper(), LAB).encode(),
    "mixed case": LAB.replace("<pool", "<Pool").replace("true", "True").encode(),
    "stray spaces": ("\n  " + re.sub(r'="([^"]*)"', r' = " \1 "', LAB) + "\n\n").encode(),
    "no-break spaces": LAB.replace("  <", "\xa0\xa0<").encode(),
    "gathered": LAB.replace("  <host", "<room><host", 1)
    .replace("</pool", "</room></pool")
    .encode(),
    "single quotes": LAB.replace('"', "'").encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "resources.xml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return check_pool_file(str(path))

    return read


def around(line):
    """A file in which `line` is the third."""
    return f'<pool>\n<host hostname="ws1" tags="gpu"/>\n{line}\n</pool>'


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_means_the_same_however_it_was_saved(read, saved):
    assert read(SAVED[saved]) == MEANING


def test_the_shipped_file_is_this_machine_and_its_comments_are_valid(read):
    assert read(SHIPPED.read_bytes()).hosts == (HostConfig(name="localhost", dedicated=True),)
    config = read(re.sub(r"(?m)^  (<!--.*|-->)$", "", SHIPPED.read_text()))
    assert len(config.hosts) == 43
    assert config.schedulers == ("ws01", "ws02")
    assert (config.weights, config.priority_weights) == (
        {"speed": 2, "latency": 0},
        {"fair_share": 2},
    )
    assert config.groups[0].users == ("olga", "paul")
    assert config.limits_of("olga").hard_cpus == 128
    assert [queue.best_effort for queue in config.queues] == [False, True]
    assert config.clusters[0].overflow_after_s == 3600
    assert (config.rate, config.currency, config.wake_on_lan) == (0.02, "EUR", True)


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("ws[08-10]", "ws08 ws09 ws10"),
        ("ws[9-10,15]", "ws9 ws10 ws15"),
        ("r[1-2]n[1-2].lab", "r1n1.lab r1n2.lab r2n1.lab r2n2.lab"),
        ("a, b[1-2] c", "a b1 b2 c"),
    ],
)
def test_ranges_expand_and_the_first_host_schedules(read, written, names):
    config = read(f'<resources><pc hostname="{written}"/></resources>')
    assert [host.name for host in config.hosts] == names.split()
    assert config.schedulers == (names.split()[0],)


def test_a_distribution_is_a_release_of_linux(read):
    host = read(around('<host hostname="a" os="Debian 12"/>')).hosts[1]
    assert (host.os, host.release) == ("Linux", "Debian 12")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ('<shceduler host="ws1"/>', "did you mean scheduler?"),
        ('<host hostname="a" memroy="4G"/>', "did you mean memory?"),
        ('<SUN hostnmae="a"/>', "did you mean hostname?"),
        ('<host cpus="2"/>', "needs hostname"),
        ('<scheduler host="ws11"/>', "did you mean ws1?"),
        ('<queue name="q" hosts="gpus"/>', "did you mean gpu?"),
        ('<placement sped="2"/>', "speed"),
        ('<placement polcy="default"/>', "did you mean policy?"),
        ('<placement policy="defalut"/>', "default"),
        ('<priority fairshare="2"/>', "fair_share"),
        ('<host hostname="WS1"/>', "also on line 2"),
        ('<host hostname="a" memory="4"/>', "add a unit"),
        ('<host hostname="a" speed="2,5"/>', "as 2.5"),
        ('<host hostname="a" speed="nan"/>', "not a number"),
        ('<host hostname="a" cpus="0"/>', "whole number"),
        ('<host hostname="a" cpus="1" CPUS="2"/>', "twice"),
        ('<host hostname="a" dedicated="maybe"/>', "true nor false"),
        ('<host hostname="a[1-2]" IP="192.0.2.1"/>', "cannot share"),
        ('<host hostname="a[5-1]"/>', "not a range"),
        ('<host hostname="-oProxyCommand=x"/>', "not a host's name"),
        ('<host hostname="a:2222"/>', "a port in ~/.ssh/config"),
        ('<room dedicated="true"><host hostname="a"/></room>', "put them on the hosts"),
        ('<owner idle="10"/>', "ambiguous"),
        ('<state dir="~/state"/>', "absolute path"),
        ('<host hostname="a">', "not closed"),
        ("<host hostname=a/>", "in quotes"),
        ("<host hostname=\u201ca\u201d/>", "straight quotes"),
        ('<group name="R&D"/>', "&amp;"),
        ("<!-- run -- this -->", "inside a comment"),
        ("ws2", "means nothing"),
        ('<host hostname="a[1-10001]"/>', "limit of 10000 hosts"),
        ('<host hostname="a[1-999][1-999][1-999]"/>', "names over"),
        ('<host hostname="x"/><cluster name="X" kind="slurm" login="l"/>', "rename one"),
        ('<cluster name="a$b" kind="slurm" login="l"/>', "cannot name a cluster"),
    ],
)
def test_a_mistake_gets_its_line_and_a_remedy(read, line, advice):
    with pytest.raises(InvalidInput) as refusal:
        read(around(line))
    assert "resources.xml, line 3: " in str(refusal.value)
    assert advice in str(refusal.value)


def test_an_attribute_on_a_later_line_is_found_there(read):
    with pytest.raises(InvalidInput, match=r"line 5: .*did you mean speed"):
        read(around('<host hostname="a"\n  cpus="2"\n  spede="2"/>'))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ('<!DOCTYPE p [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><pool name="&b;"/>', "entities"),
        ('<!DOCTYPE p SYSTEM "file:///nonexistent"><pool/>', "entities"),
        ("<pool>" + " " * 5_000_000 + "</pool>", "4 MiB"),
        ("<pool>" + "<hosts>" * 100_000, "deep"),
        (around("".join(f'<queue name="q{n}"/>' for n in range(101))), "limit of 100"),
        ("", "empty"),
        ("<pool/>", "no host"),
    ],
    ids=lambda value: value[:20],
)
def test_entities_and_files_beyond_the_limits_are_refused(read, content, reason):
    with pytest.raises(InvalidInput, match=reason):
        read(content)


@given(st.integers(0, len(LAB)), st.integers(0, 5), st.binary(max_size=4))
def test_damage_anywhere_is_an_error_for_people_or_none(start, length, junk):
    data = LAB.encode()
    with contextlib.suppress(InvalidInput):
        assert parse_xml(data[:start] + junk + data[start + length :]).line >= 1


def test_check_prints_the_meaning_and_starts_nothing(embedded):
    (embedded.folder / "resources.xml").write_text(LAB)
    assert re.search(r"big +dedicated +192.0.2.9 .* 128G", embedded.maxrm("check").stdout)
    assert embedded.json("check", "resources.xml")["schedulers"] == ["ws02"]
    missing = embedded.maxrm("check", "other.xml", check=False)
    assert (missing.returncode, missing.stdout) == (1, "")
    assert "cannot read the pool file other.xml" in missing.stderr
    assert not embedded.processes()


@pytest.mark.parametrize(
    "line",
    [
        "<{long}/>",
        '<host hostname="a" {long}="1"/>',
        '<host hostname="a" owner="{long}"/>',
        '<host hostname="a" cpus="{long}"/>',
        '<host hostname="a" tags="{long}"/>',
        '<placement {long}="1"/>',
        "<{long}>",
    ],
)
def test_a_mistake_never_echoes_a_long_text(read, line):
    with pytest.raises(InvalidInput) as raised:
        read(around(line.format(long="x" * 1_000_000)))
    assert len(str(raised.value)) < 1_000


def test_check_prints_the_same_json_as_other_verbs_would(embedded):
    text = """<pool><host hostname="a[1-3]" tags="x y" department='"tags": []'/>
              <host hostname="b"/><queue name="q"/></pool>"""
    file = embedded.folder / "resources.xml"
    file.write_text(text)
    assert embedded.json("check") == jsonable(check_pool_file(str(file)))
