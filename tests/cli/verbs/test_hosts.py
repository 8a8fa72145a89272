import json
import platform

import pytest
from click.testing import CliRunner

from maxrm.cli.verbs import hosts
from maxrm.client import HostInfo, NotFound
from maxrm.model.hosts import Gpu


def host(name, **fields):
    plain = {"state": "available", "reason": "", "sensor": "x11", "dedicated": False, "jobs": 0}
    empty = dict.fromkeys(HostInfo.__struct_fields__) | {"users": (), "gpus": (), "tags": ()}
    return HostInfo(**empty | plain | {"name": name} | fields)


HOSTS = [
    host(
        "ws10",
        os="Linux",
        release="Debian 12",
        cpus=8,
        speed=2.0,
        cpu_percent=5.0,
        tags=("matlab",),
    ),
    host(
        "ws2",
        os="Linux",
        release="Ubuntu 24.04",
        cpus=4,
        speed=1.0,
        cpu_percent=50.0,
        state="owner",
    ),
    host(
        "big", os="Linux", arch="aarch64", cpus=32, memory_mib=131_072, gpus=(Gpu("A\x1b", 8192),)
    ),
    host("oscar", state="down", reason="it has stopped reporting"),
]


@pytest.fixture
def listing(monkeypatch):
    monkeypatch.setattr(hosts.Client, "__init__", lambda self: None)
    monkeypatch.setattr(hosts.Client, "close", lambda self: None)
    monkeypatch.setattr(hosts.Client, "hosts", lambda self: HOSTS)
    return lambda *words: CliRunner().invoke(hosts.command, words)


@pytest.mark.parametrize(
    ("words", "names"),
    [
        ("", "big oscar ws2 ws10"),
        ("WS*", "ws2 ws10"),
        ("--state owner --state DOWN", "oscar ws2"),
        ("--tag Matlab", "ws10"),
        ("--os debian", "ws10"),
        ("--arch aarch64 --gpus 1 --memory 128G", "big"),
        ("--cpus 8 --min-speed 1.5", "ws10"),
        ("--cpus 99", ""),
        ("--sort cpu", "ws10 ws2 big oscar"),
        ("--sort cpu_percent -r", "ws2 ws10 big oscar"),
    ],
)
def test_hosts_are_filtered_and_sorted_with_the_unmeasured_last(listing, words, names):
    found = json.loads(listing(*words.split(), "--json").stdout)
    assert [each["name"] for each in found] == names.split()


def test_every_key_sorts_a_table_that_shows_the_sensor_and_the_reason(listing):
    for key in hosts.SORT_KEYS:
        table = listing("--sort", key, "--wide").stdout
        assert "x11" in table and "it has stopped reporting" in table and "\x1b" not in table


def test_an_unknown_host_or_key_is_an_error(listing):
    assert isinstance(listing("ws3").exception, NotFound)
    assert listing("--sort", "colour").exit_code == 2


def test_the_embedded_pool_lists_this_machine(embedded):
    (found,) = embedded.json("hosts")
    assert (found["state"], found["arch"]) == ("available", platform.machine())
    assert found["processes"] > 0 and "dedicated" in embedded.maxrm("hosts").stdout
