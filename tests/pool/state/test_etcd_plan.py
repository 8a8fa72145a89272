import pytest

from maxrm.model.errors import Refused
from maxrm.model.pools.config import HostConfig, PoolConfig
from maxrm.pool.state.etcd_plan import arrange


def plan(hosts, schedulers, *, etcd=None, before=None, led_by=None, **settings):
    """Each letter is a host."""
    listed = tuple(HostConfig(name=name.lower(), dedicated=name.isupper()) for name in hosts)
    return arrange(
        PoolConfig(name="lab", hosts=listed, schedulers=tuple(schedulers), **settings),
        before=before and before.plan,
        led_by=led_by,
        addresses={name: f"{name}.example" for name in hosts.lower()},
        programs=dict.fromkeys(hosts.lower() if etcd is None else etcd, "/usr/bin/etcd"),
    )


def test_one_scheduler_needs_no_etcd():
    assert plan("abc", "a").plan is None


def test_members_are_the_schedulers_and_then_a_dedicated_host():
    made = plan("abcD", "ab")
    assert list(made.plan.shared.members) == ["a", "b", "d"]
    assert made.config.schedulers == ("a", "b", "d")
    assert "any one host is survived" in made.notes[0] and "d is in reserve" in made.notes[1]
    assert made.plan.access_for("c") is None
    assert made.plan.authority.private not in repr(made.plan.access_for("d"))


def test_the_same_file_gives_the_same_plan():
    first = plan("abcd", "ab")
    assert plan("abcd", "ab", before=first, etcd="a").plan == first.plan


@pytest.mark.parametrize(
    ("hosts", "etcd", "remedy"), [("ab", "ab", "add a third host"), ("abc", "ab", "install etcd")]
)
def test_with_fewer_than_three_it_says_what_is_not_survived(hosts, etcd, remedy):
    note = plan(hosts, "ab", etcd=etcd).notes[0]
    assert "not the loss of b" in note and remedy in note


def test_with_no_etcd_the_present_scheduler_goes_on_alone():
    made = plan("abc", "ab", etcd="", led_by="b")
    assert (made.plan, made.config.schedulers) == (None, ("b",))
    assert "no spare" in made.notes[0] and "etcd-server" in made.notes[0]


def test_the_sites_own_etcd_gets_no_members():
    made = plan("abc", "ab", etcd="", etcd_endpoints=("http://x:2379",))
    assert (made.plan.shared.members, made.plan.shared.reserve) == ({}, "c")


def test_the_journal_stays_in_etcd_when_the_spares_go():
    made = plan("abc", "a", before=plan("abc", "ab"))
    assert (list(made.plan.shared.members), made.config.schedulers) == (["a", "b", "c"], ("a",))


@pytest.mark.parametrize(
    ("hosts", "settings", "cause"),
    [
        ("ade", {}, "one of them at a time"),
        ("abc", {"port": 9000}, "tied to port 7410"),
        ("abc", {"etcd_endpoints": ("http://x:2379",)}, "admin backup"),
    ],
)
def test_an_edit_that_would_lose_the_queue_is_refused(hosts, settings, cause):
    with pytest.raises(Refused, match=cause):
        plan(hosts, "a", before=plan("abc", "ab"), **settings)


def test_the_scheduler_with_the_queue_must_stay_while_spares_are_added():
    with pytest.raises(Refused, match="a holds the pool's queue"):
        plan("abc", "bc", led_by="a")
