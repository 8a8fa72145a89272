import pytest
from msgspec.structs import replace

from maxrm.model.errors import NotAllowed, NotFound, Refused
from maxrm.model.hosts import HostReport
from maxrm.scheduler.api.handlers.administration import statistics
from maxrm.scheduler.core import events
from maxrm.scheduler.core.accounting.statistics import BINS_KEPT, SPARE_BINS, PoolTallies, Tally
from maxrm.scheduler.core.admin import audit
from maxrm.wire.rpc.accounting import GetStatistics
from maxrm.wire.rpc.admin import DrainHosts, HostAccess, RebootHost, ResumeHosts
from maxrm.wire.rpc.requests import EditJob, MoveJob
from maxrm.wire.transport.codec import decode
from tests.scheduler.core.world import MONDAY, World


def acts(world):
    logged = world.replay().part(audit.AuditLog).acts
    return [(act.user, act.action, act.target, act.detail) for act in logged[1:]]


def drained(world):
    return [host.name for host in world.core.hosts.rows if host.drained is not None]


def reboot(world, step, **more):
    return decode(world.ask(RebootHost(step, "a", **more), "admin"), HostAccess)


def test_a_drained_host_loses_its_movable_jobs_and_takes_none_until_it_is_resumed():
    world = World({"a": {"speed": 2.0}, "b": {}})
    movable, fixed = world.submit(), world.submit(host="a")
    world.ask(DrainHosts(("A",), "new disk"), "admin")
    world.take_over()
    waiting = world.submit(host="a")
    world.wait(30)
    assert (world.host_of(movable), world.host_of(fixed)) == ("b", "a")
    assert sorted(world.executing()) == [movable, fixed]
    world.ask(ResumeHosts(("a",)), "admin")
    world.flow()
    assert waiting in world.executing()
    assert acts(world) == [("admin", "drain", "a", "new disk"), ("admin", "resume", "a", "")]


def test_one_wrong_host_drains_none():
    world = World()
    with pytest.raises(NotFound):
        world.ask(DrainHosts(("a", "nowhere")), "admin")
    assert (drained(world), acts(world)) == ([], [])


def test_only_what_an_admin_really_does_to_others_is_audited():
    world = World(admins=("carol",))
    own, others = world.submit("carol", hold=True), world.submit(hold=True)
    with pytest.raises(NotAllowed):
        world.ask(EditJob(others, {"env": {"A": "secret"}}), "carol")
    world.ask(EditJob(others, {"name": "mine"}), "alice")
    world.ask(EditJob(others, {"priority": 3}), "carol")
    world.change("cancel", own, others, user="carol")
    world.take_over()
    world.handle(events.Configured(replace(world.config, admins=()), world.core.policies))
    assert acts(world) == [
        ("carol", "edit", "job 2", "of alice; priority=3"),
        ("carol", "cancel", "job 2", "of alice"),
        ("admin", "up", "lab", "hosts: 2; admins: admin"),
    ]


def test_the_audit_log_is_bounded(monkeypatch):
    monkeypatch.setattr(audit, "MOST_ACTS", 3)
    world = World()
    for number in range(5):
        world.ask(DrainHosts(("a",), str(number)), "admin")
    assert [act.detail for act in world.core.state.part(audit.AuditLog).acts] == ["2", "3", "4"]


def test_a_reboot_waits_for_jobs_and_the_host_is_resumed_once_it_is_back():
    world = World()
    job = world.submit(host="a")
    reboot(world, "drain")
    assert reboot(world, "go").jobs == 1
    assert [act[1] for act in acts(world)] == ["drain"]
    world.finish(job)
    assert reboot(world, "go").reboot_command == ("systemctl", "reboot")
    world.wait(10)
    assert drained(world) == ["a"]
    world.power_cut("a")
    world.wait(10)
    world.take_over()
    world.heal("a")
    world.wait(10)
    assert (drained(world), acts(world)[-1][1]) == ([], "reboot")


@pytest.mark.parametrize("was_drained", [[], ["a"]])
@pytest.mark.parametrize("ending", ["abort", "new boot"])
def test_after_a_reboot_a_host_is_as_it_was_before(was_drained, ending):
    world = World()
    if was_drained:
        world.ask(DrainHosts(("a",)), "admin")
    reboot(world, "drain")
    reboot(world, "go")
    if ending == "abort":
        reboot(world, "abort")
    else:
        facts = replace(world.facts["a"], booted_at=world.wall)
        world.handle(events.HostsReported([HostReport("a", world.samples["a"], facts)]))
        world.wait(5)
    assert drained(world) == was_drained


def test_an_owner_who_returns_or_a_resume_stops_a_reboot():
    world = World()
    reboot(world, "drain")
    world.owner("a", present=True)
    with pytest.raises(Refused, match="owner of a is using it"):
        reboot(world, "go")
    assert reboot(world, "go", force=True).host == "a"
    world.ask(ResumeHosts(("a",)), "admin")
    with pytest.raises(Refused, match="resumed meanwhile"):
        reboot(world, "go", force=True)


def test_statistics_tell_use_and_waits_and_survive_a_take_over():
    world = World({"a": {}, "b": {"dedicated": True}})
    first, _, second = (world.submit(host=host, cpus=2) for host in "aba")
    world.wait(600)
    world.finish(first)
    world.wait(600)
    world.finish(second)
    world.wait(605)
    world.take_over()
    found = statistics(world.core, GetStatistics(MONDAY, MONDAY + 1800, 600))
    assert [row.utilisation for row in found.rows] == pytest.approx([1, 1, 0.5], abs=0.01)
    assert [row.mean_waiting_jobs for row in found.rows] == pytest.approx([1, 0, 0], abs=0.01)
    assert found.total.harvested_cpu_s == pytest.approx(2 * 1200, rel=0.01)
    assert (found.total.starts, found.total.mean_wait_s, found.total.longest_wait_s) == (
        3,
        200,
        600,
    )


def test_statistics_tell_saved_work_from_lost_work():
    world = World(lease_s=60)
    job = world.submit()
    world.wait(600)
    world.ask(MoveJob(job, migrate=True))
    world.flow()
    world.wait(300)
    world.save_periodically(job)
    world.wait(100)
    world.finish(job, None, "evicted")
    total = statistics(world.core, GetStatistics()).total
    assert (total.migrations, total.evictions, total.saved_s, total.lost_s) == (1, 1, 900, 100)


def test_statistics_take_bounded_room_and_old_ones_come_in_days():
    world = World()
    tallies = world.core.state.part(PoolTallies)
    for day in range(4000, 0, -1):
        tallies.add(MONDAY - day * 86_400, Tally(evictions=1))
    assert all(0 <= len(tallies.bins[size]) - n <= SPARE_BINS for size, n in BINS_KEPT.items())
    found = statistics(world.core, GetStatistics(since=MONDAY - 365 * 86_400, step_s=60))
    assert (found.step_s, found.total.evictions) == (86_400, 365)
