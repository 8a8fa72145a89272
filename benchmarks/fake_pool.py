"""A made-up pool of any size, with the Client's methods that the desktop program reads.

It is for pictures and for timing the program alone. Its curves are fitted by the real code.
"""

import functools
import math
import queue
import random
import time
from datetime import datetime
from types import SimpleNamespace

from msgspec.structs import replace

from maxrm import __version__
from maxrm.client import AdminAct, Cron, CronEntry, CronRun, Reservation
from maxrm.model.hosts import Gpu, HostInfo
from maxrm.model.jobs import Attempt, Explanation, JobInfo, Placement, Score
from maxrm.model.status import Changes, HostHealth, MonitorHealth, PoolStatus
from maxrm.model.usage import Budget, Statistics, StatisticsRow, Usage, UsageRow
from maxrm.monitor_master.curves import ClassCurves

USERS = ("ada", "ada", "ada", "bo", "chen", "dara")
_PROGRAMS = (
    ("render-shot-12", ("blender", "-b", "shot12.blend", "-f", "{task}")),
    ("train-resnet", ("python3", "train.py", "--epochs", "90")),
    ("align-reads", ("bwa", "mem", "ref.fa", "reads.fq")),
    ("cavity-flow", ("./solve", "cavity.toml")),
    ("bootstrap", ("Rscript", "bootstrap.R")),
    ("md-equilibrate", ("gmx", "mdrun", "-deffnm", "npt")),
    ("nightly-tests", ("make", "check")),
)
_HOST_STATES = (
    *[("available", "")] * 16,
    *[("owner", "input 2m ago")] * 6,
    ("reserved", "reserved for chen"),
    ("drained", "new disk"),
    ("asleep", ""),
    ("down", "it does not report"),
)
_JOB_STATES = ("running",) * 5 + ("queued", "completed", "completed", "failed", "held", "suspended")
_REASONS = {
    "queued": "waits for a host with 16 free CPUs",
    "suspended": "its host's owner is back",
    "held": "it was submitted on hold",
}
_PAGE = 2000


class FakePool:
    def __init__(self, hosts=64, jobs=240, days=1):
        self.days = days  # of history in the curves
        self.chance, self.now = random.Random(7), time.time()
        self.names = [f"ws{number:0{len(str(hosts))}}" for number in range(1, hosts + 1)]
        self.host_rows = [self.make_host(name) for name in self.names]
        self.job_rows = [self.make_job(number, jobs) for number in range(1, jobs + 1)]
        self.forecast = functools.cache(self._forecast)
        self.pushed = queue.SimpleQueue()
        self.cron = SimpleNamespace(entries=self._entries)
        acts = [AdminAct(self.now - 4000, "ada", "drain", self.names[-1], "new disk")]
        self.admin = SimpleNamespace(audit=lambda: acts)
        self.reservations = SimpleNamespace(all=self._reservations)

    def make_host(self, name):
        chance = self.chance
        state, reason = chance.choice(_HOST_STATES)
        cpus, up = chance.choice((4, 8, 8, 12, 16, 32)), state not in ("down", "asleep")
        used = chance.choice((0, cpus // 2, cpus * 3 // 4)) if state == "available" else 0
        load = 100 * used / cpus + chance.uniform(1, 35 if state == "owner" else 6)
        measured = {
            "cpu_percent": load,
            "memory_percent": chance.uniform(8, 25) + load / 2,
            "disk_free_mib": chance.randrange(40_000, 900_000),
            "network_mbit_s": chance.expovariate(0.1),
            "network_free_mbit_s": 940.0,
            "latency_ms": chance.uniform(0.2, 1.5),
            "processes": chance.randrange(180, 450),
            "idle_s": 120 if state == "owner" else chance.uniform(900, 90_000),
            "uptime_s": chance.uniform(1e4, 4e6),
        }
        return HostInfo(
            name=name, ip=f"192.0.2.{chance.randrange(1, 255)}", os="Linux", arch="x86_64",
            release=chance.choice(("Debian 12", "Debian 12", "Ubuntu 24.04")), cpus=cpus,
            memory_mib=cpus * 4096, speed=chance.uniform(0.7, 2.2), state=state, reason=reason,
            users=(chance.choice(USERS),) if state == "owner" else (), sensor="x11", tags=(),
            gpus=(Gpu("RTX A4000", 16384),) * (cpus == 32), dedicated=False, jobs=-(-used // 4),
            cpus_in_use=used, checkpoint_problem=None, failures=int(state == "down"),
            version=__version__, **{key: value if up else None for key, value in measured.items()},
        )  # fmt: skip

    def make_job(self, number, newest):
        chance = self.chance
        name, command = chance.choice(_PROGRAMS)
        state = chance.choice(_JOB_STATES if newest - number < newest // 4 else _JOB_STATES[6:9])
        at = self.now - 9000 - (newest - number) * 86_400 / newest
        ran, is_array = state not in ("queued", "held"), "{task}" in command
        end = at + chance.uniform(6000, 8000) if state in ("completed", "failed") else None
        first, second, third = chance.sample(self.names, 3)
        attempts = (
            Attempt(number=1, host=first, started_at=at + 400, ended_at=at + 2900,
                    outcome="migrated", detail="its owner came back", peak_memory_mib=2300),
            Attempt(number=2, host=second, started_at=at + 2900, ended_at=at + 4300,
                    outcome="checkpointed", restored=True, peak_memory_mib=2400),
            Attempt(number=3, host=third, started_at=at + 5000, ended_at=end, restored=True,
                    outcome=state if end else None),
        )  # fmt: skip
        done = 250 if end else chance.randrange(20, 200) * ran
        tasks = {"completed": done - 3 * (state == "failed"), "failed": 3 * (state == "failed")}
        tasks |= {} if end else {"running": 24 * ran, "queued": 250 - done - 24 * ran}
        return JobInfo(
            id=str(number), name=name, user=chance.choice(USERS), command=command, state=state,
            cpus=chance.choice((1, 2, 4, 8)), memory_mib=4096, time_limit_s=None, submitted_at=at,
            started_at=at + 400 if ran else None, ended_at=end, reason=_REASONS.get(state, ""),
            host=third if ran and not is_array else None, folder="/home/ada/work",
            attempts=attempts if ran and not is_array else (), tasks=tasks if is_array else None,
            exit_code=int(state == "failed") if end and not is_array else None,
        )  # fmt: skip

    def watch(self):
        yield Changes(reset=True, hosts=tuple(self.host_rows))
        for first in range(0, len(self.job_rows), _PAGE):
            yield Changes(jobs=tuple(self.job_rows[first : first + _PAGE]))
            time.sleep(0.02)
        while True:
            try:
                yield self.pushed.get(timeout=0.5)
            except queue.Empty:
                yield Changes()

    def status(self):
        health = [
            HostHealth(h.name, h.state, h.reason, h.uptime_s, h.failures) for h in self.host_rows
        ]
        return PoolStatus(
            pool="physics", master=self.names[0], spares=tuple(self.names[1:3]),
            monitors=tuple(MonitorHealth(name, "linux", True) for name in self.names[:3]),
            hosts=tuple(health), jobs={"running": 163, "queued": 412}, queues=(), embedded=False,
            version=__version__, user="ada", admin=True, problem="", generation=1,
            schedulers={name: name for name in self.names[:3]},
        )  # fmt: skip

    def job(self, id):
        job = self.job_rows[int(id.partition(".")[0]) - 1]
        use = {"cpu_percent": job.cpus * self.chance.uniform(80, 100), "memory_used_mib": 2400}
        return replace(job, id=id, can_move=True, checkpoint_at=self.now - 700, **use)

    def jobs(self, *ids, host=None, fold=False, ended_since=None):
        if ended_since:
            return [job for job in self.job_rows if (job.ended_at or self.now) >= ended_since]
        if host:
            return [job for job in self.job_rows if job.state == "running" and job.host][:3]
        plain = [job for job in self.job_rows[::-1] if job.tasks is None]
        return [replace(job, id=f"{ids[0]}.{task}") for task, job in enumerate(plain[:50], 1)]

    def preview(self, spec):
        free = [host for host in self.host_rows if host.state == "available"]
        best = sorted(free, key=lambda host: host.cpu_percent)[:5]
        terms = [
            {"cpu": 0.27, "speed": 0.08 + 0.03 * n, "eviction_risk": 0.06 + 0.17 * n}
            for n in range(len(best))
        ]
        scores = [Score(h.name, sum(t.values()), t) for h, t in zip(best, terms, strict=True)]
        removed = {"memory": 9, "down": 3, "owner": 13, "free_cpus": 17}
        placement = Placement(len(self.names), removed, tuple(scores))
        summary = f"{best[0].name} had the lowest cost"
        return Explanation(job="", state="queued", summary=summary, placement=placement)

    def why(self, job):
        return replace(self.preview(None), job=job, state="running", expected_run_s=11_000)

    def log_size(self, job, stderr=False):
        return len(_LOG)

    def logs(self, job, stderr=False, offset=0, size=None):
        yield _LOG[offset : offset + size]

    def _forecast(self, host):
        curves, chance = ClassCurves(), random.Random(host)
        for at in range(int(self.now) - self.days * 86_400, int(self.now), 900):
            local = datetime.fromtimestamp(at)
            there = local.weekday() < 5 and 9 <= local.hour < 18 and chance.random() < 0.9
            load = chance.uniform(2, 6) + there * chance.uniform(15, 45)
            curves.observe(host, at, load, 20 + load / 2, there)
        return curves.forecast(host, self.now)

    def statistics(self, since, until, step_s):
        rows, chance = [], random.Random(3)
        for at in range(int(since) // 3600 * 3600, int(until or self.now), 3600):
            local = datetime.fromtimestamp(at)
            by_day = local.weekday() < 5 and 9 <= local.hour < 18
            lent_s = 3600 * chance.uniform(0.95, 1) * (330 if by_day else 760)
            busy_s, wait_s = (
                lent_s * chance.uniform(0.7, 0.9),
                chance.uniform(20, 90) * (1 + 5 * by_day),
            )
            evictions = by_day * chance.randrange(6) + 14 * (by_day and local.hour == 9)
            row = StatisticsRow(
                start_at=at, end_at=at + 3600, online_cpu_s=796 * 3600, lent_cpu_s=lent_s,
                busy_cpu_s=busy_s, harvested_cpu_s=busy_s - 64 * 3600, utilisation=busy_s / lent_s,
                mean_waiting_jobs=40, starts=90, mean_wait_s=wait_s, longest_wait_s=wait_s * 2.5,
                evictions=evictions, migrations=evictions * 2 // 3, saved_s=evictions * 5200,
                lost_s=evictions * 500,
            )  # fmt: skip
            rows.append(row)
        summed = ("lent_cpu_s", "harvested_cpu_s", "evictions", "migrations", "saved_s", "lost_s")
        sums = {field: sum(getattr(row, field) for row in rows) for field in summed}
        total = replace(rows[0], end_at=rows[-1].end_at, **sums)
        return Statistics(step_s=3600, rows=tuple(rows), total=total)

    def usage(self, by, since, until):
        total, rows = UsageRow(), []
        for place, user in enumerate(dict.fromkeys(USERS), 1):
            cpu_s = 1.3e8 / place
            row = UsageRow(
                user=user, jobs=4100 // place, cpu_s=cpu_s, wall_s=cpu_s / 3, cost=cpu_s / 360_000,
                normalised_cpu_s=1.4 * cpu_s, peak_memory_mib=5000 * place,
            )  # fmt: skip
            total.add(row)
            rows.append(row)
        budget = Budget(account="optics", month="", budget=2000, spent=1240.5)
        return Usage(
            by=by, since_at=since, until_at=self.now, currency="EUR", rows=tuple(rows),
            total=total, budgets=(budget,),
        )  # fmt: skip

    def _entries(self, *ids, everyone=False, runs=1):
        found = []
        for number, expression in enumerate(("0 2 * * *", "30 20 * * mon-fri", "0 */4 * * *")):
            name, command = _PROGRAMS[-1 - number]
            past = Cron.next_runs(expression, after=self.now - 30 * 86_400, count=400)
            history = [
                CronRun(at, "failed" if n % 5 == 3 else "completed", str(100 + n))
                for n, at in enumerate(past)
                if at < self.now
            ]
            entry = CronEntry(
                id=f"c{number}", name=name, user="ada", expression=expression, zone="UTC",
                description=Cron.describe(expression), command=command, missed="once",
                overlap="skip", added_at=0, next_at=Cron.next_runs(expression)[0],
                runs=tuple(history[-runs:]),
            )  # fmt: skip
            found += [entry] if not ids or entry.id in ids else []
        return found

    def _reservations(self):
        hour = self.now // 3600 * 3600
        return [
            Reservation(
                name=name, user=user, hosts=tuple(self.names[hosts]), start_at=hour + start * 3600,
                end_at=hour + end * 3600, active=False, users=(), shared=False, zone=None,
                maintenance=name == "reboot", repeat=None, reason=reason,
            )
            for name, user, hosts, start, end, reason in (
                ("practical", "bo", slice(1, 6), 2, 6, "Numerical methods class"),
                ("thesis-run", "chen", slice(7, 11), 0, 15, "Final figures"),
                ("reboot", "ada", slice(0, 64), 18, 21, "Kernel update"),
            )
        ]  # fmt: skip


_LOG = "".join(
    f"epoch {n:2}/90  loss {2.3 * math.exp(-n / 25):.4f}  top-1 {1 - math.exp(-n / 18):.3f}\n"
    for n in range(1, 58)
).encode()
