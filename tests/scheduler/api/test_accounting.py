import csv
import io
import types
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from maxrm.cli.options.periods import parse_past
from maxrm.client.usage import as_csv, sum_usage
from maxrm.model.errors import InvalidInput, Refused
from maxrm.model.pools.config import GroupConfig
from maxrm.model.spec import Interactive
from maxrm.scheduler.api import busy
from maxrm.scheduler.api.busy import Busy
from maxrm.scheduler.api.handlers import usage as usage_handler
from maxrm.scheduler.core import events
from maxrm.scheduler.core.accounting.budgets import budgets
from maxrm.scheduler.store.history import History
from maxrm.wire.rpc.requests import MoveJob
from maxrm.wire.transport.codec import decode, encode
from tests.scheduler.core.world import MONDAY, Runner, World

HOUR = 3600
GROUP = GroupConfig(name="bio", users=("alice",), budget=5000)


class BusyRunner(Runner):
    def status(self, process):
        return replace(super().status(process), cpu_s=process.ran_s)


class Office(World):
    """A world with a history, which the real client code pages through."""

    def __init__(self, folder, hosts=None, **settings):
        self.history, self.submitted = History(str(folder / "history")), {}
        self.between_pages, self.pages = lambda: None, 0
        super().__init__(hosts, **settings)

    def handle(self, event):
        self.submitted.update(self.core.state.submissions)
        known = set(self.ended)
        super().handle(event)
        jobs = [job for id, job in self.ended.items() if id not in known]
        finished = [(self.submitted[job.number], [job]) for job in jobs]
        self.history.collect(types.SimpleNamespace(finished=finished, new_blobs={}, new_drops=[]))

    def runner(self, user, host):
        return self.runners.setdefault((user, host), BusyRunner(self, user, host))

    def set_hosts(self, *hosts):
        self.config = replace(self.config, hosts=hosts)
        self.handle(events.Configured(self.config, self.core.policies))

    def call(self, request, kind):
        if request.after:
            self.between_pages()
        self.pages += 1
        replica = types.SimpleNamespace(history=self.history)
        context = types.SimpleNamespace(core=self.core, replica=replica, problem="")
        while True:
            try:
                page = usage_handler.sum_usage(context, events.Asked(b"", "alice", request))
                return decode(encode(page), kind)
            except Busy:
                continue

    def usage(self, *by, since=None, until=None, zone="UTC", **only):
        return sum_usage(self, by, since, until, only, zone)

    def work(self, seconds, user="alice", **fields):
        id = self.submit(user, **fields)
        self.wait(seconds, step_s=20)
        self.finish(id, peak_memory_mib=int(id) * 100)
        return id


@pytest.fixture
def office(tmp_path):
    offices = []

    def make(*hosts, **settings):
        offices.append(Office(tmp_path, *hosts, **settings))
        return offices[-1]

    yield make
    for each in offices:
        each.history.close()


def figures(usage, label, field):
    return {getattr(row, label): pytest.approx(getattr(row, field)) for row in usage.rows}


def test_the_accounts_rate_goes_before_the_hosts_and_that_before_the_pools(office):
    groups = (
        GroupConfig(name="bio", users=("alice",)),
        GroupConfig(name="firm", users=("bob",), rate=10),
    )
    world = office({"a": {}, "b": {"speed": 2.0}}, rate=1.0, groups=groups)
    a, b = world.config.hosts
    world.set_hosts(a, replace(b, department="physics", rate=3.0))
    world.work(HOUR, host="a")
    world.work(HOUR, host="b")
    world.work(HOUR / 2, "bob", host="b")

    assert figures(world.usage("user"), "user", "cost") == {"alice": 1 + 2 * 3, "bob": 10}
    assert figures(world.usage("account"), "account", "cpu_s") == {"bio": 2 * HOUR, "firm": 1800}
    assert figures(world.usage("host"), "host", "normalised_wall_s") == {"a": HOUR, "b": 3 * HOUR}
    assert figures(world.usage("user", host="a"), "user", "peak_memory_mib") == {"alice": 100}
    world.set_hosts(a)
    world.take_over()
    assert figures(world.usage("department"), "department", "cost") == {None: 1, "physics": 16}


def test_a_job_that_moves_and_sees_a_take_over_is_counted_once_while_it_runs_and_after(office):
    world = office({"a": {"speed": 2.0}, "b": {}}, rate=HOUR, groups=(GROUP,))
    job = world.submit()
    world.wait(600)
    world.ask(MoveJob(job, migrate=True, host="b"))
    world.flow()
    world.wait(300)
    world.take_over()
    world.flow()
    for _ in range(2):
        usage = world.usage("host")
        assert figures(usage, "host", "wall_s") == {"a": 600, "b": 300}
        assert (usage.total.jobs, usage.total.cpu_s, usage.total.cost) == (1, 900, 1500)
        assert usage.budgets[0].spent == 1500
        if job not in world.ended:
            world.finish(job)


def test_a_job_that_crosses_midnight_is_split_in_the_readers_zone(office):
    world = office()
    world.wall_offset += 22 * HOUR
    world.work(4 * HOUR)
    assert list(figures(world.usage("day"), "period", "cpu_s").values()) == [2 * HOUR, 2 * HOUR]
    berlin = world.usage("day", zone="Europe/Berlin")
    assert figures(berlin, "period", "cpu_s") == {"2026-12-28": HOUR, "2026-12-29": 3 * HOUR}
    assert figures(world.usage("week"), "period", "jobs") == {"2026-W53": 1}
    assert world.usage(since=MONDAY + 23 * HOUR, until=MONDAY + 24 * HOUR).total.cpu_s == HOUR
    assert world.usage(since=MONDAY + 27 * HOUR).rows == ()


def test_the_day_on_which_clocks_go_back_has_25_hours(office):
    world = office()
    world.wall_offset += (
        datetime(2027, 10, 31, tzinfo=ZoneInfo("Europe/Berlin")).timestamp() - MONDAY
    )
    world.work(26 * HOUR)
    by_day = figures(world.usage("day", zone="Europe/Berlin"), "period", "wall_s")
    assert by_day == {"2027-10-31": 25 * HOUR, "2027-11-01": HOUR}


@pytest.mark.parametrize("take_over", [False, True])
def test_a_job_that_ends_between_pages_counts_once(office, monkeypatch, take_over):
    monkeypatch.setattr(usage_handler, "PAGE_S", 0)
    world = office()
    world.submit(tasks=(1, 2, 3, 4))
    world.wait(60)
    for task in (1, 2, 3):
        world.finish(f"1.{task}")

    def meanwhile():
        world.between_pages = lambda: None
        world.finish("1.4")
        if take_over:
            world.take_over()

    world.between_pages = meanwhile
    total = world.usage("user").total
    assert (total.jobs, total.cpu_s) == (4, 240)
    assert world.pages >= 4


def test_a_spent_budget_holds_jobs_back_until_the_next_month(office):
    world = office(rate=HOUR, groups=(replace(GROUP, budget=100),), currency="EUR")
    running = world.submit()
    world.wait(120)
    held_back, others = world.submit(), world.submit("bob")
    assert sorted(world.executing()) == [running, others]
    with pytest.raises(Refused, match=r"bio has spent its budget of 100\.00 EUR for 2026-12"):
        world.submit(interactive=Interactive())
    world.finish(running)
    world.take_over()
    world.wait(10)
    assert world.job(held_back).phase == "queued"
    assert budgets(world.core)["bio"].spent == 120
    world.wall_offset += 5 * 24 * HOUR
    world.wait(10)
    assert world.job(held_back).phase == "running"


def test_no_name_becomes_a_formula_or_a_new_line_in_csv(office):
    world = office()
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "a;=1", 'say "hi", twice']
    for name in names:
        world.work(20, account=name)
    usage = world.usage("account")
    usage.rows[0].account += "\n=2"
    heading, *rows = csv.reader(io.StringIO(as_csv(usage)))
    assert heading[:3] == ["account", "jobs", "cpu_s"]
    assert {row[0] for row in rows} == {
        "'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1\\n=2", "a;'=1", 'say "hi", twice'
    }  # fmt: skip
    assert {row[2] for row in rows} == {"20"}


@pytest.mark.parametrize(
    "wrong", [{"since": 5, "until": 5}, {"since": float("nan")}, {"zone": "Mars/Olympus"}]
)
def test_a_wrong_period_is_refused(office, wrong):
    with pytest.raises(InvalidInput):
        office().usage("day", **wrong)


def test_costly_answers_leave_the_scheduler_half_of_its_time(monkeypatch):
    clock = iter([10.0, 10.05, 10.09, 10.11, 10.12])
    monkeypatch.setattr(busy, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    pace = busy.TimeBudget()
    with pace:
        pass
    with pytest.raises(Busy), pace:
        pass
    with pace:
        pass


def test_moments_of_a_report_lie_in_the_past():
    now = datetime(2027, 3, 10, 8).timestamp()
    read = {
        text: datetime.fromtimestamp(parse_past(text, now)).isoformat(timespec="hours")
        for text in ("2027-02", "yesterday", "2d", "09:00", "07:00")
    }
    assert list(read.values()) == [
        "2027-02-01T00", "2027-03-09T00", "2027-03-08T08", "2027-03-09T09", "2027-03-10T07"
    ]  # fmt: skip
