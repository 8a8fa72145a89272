"""Checks promise 8 after each event: saved work goes only on evidence, or once newer work is safe.

It judges the core's records and orders by what really happened in the world, and never by the
states or the grounds that the core itself gives its images.
"""

from maxrm.scheduler.core.events import Asked
from maxrm.scheduler.core.state import records as r
from maxrm.wire.messages.launcher import Deliver, Reported
from maxrm.wire.messages.orders import DropImages, Roster
from maxrm.wire.rpc.images import DiscardImages


class SavedWork:
    def __init__(self, world):
        self.world = world
        self.listed = {}  # by job, what the journal says: the hosts of each image, by its id
        self.users = {}  # by job
        self.passed_over = {}  # by job, the images that its starting attempt rightly does without
        self.heard_at = {}  # by user and host
        world.watchers.append(self.check)

    def check(self, event, instructions):
        if isinstance(event, Reported) and isinstance(event.report, Roster):
            self.heard_at[event.user, event.host] = self.world.now
        for each in instructions:
            if isinstance(each, r.ImagesChanged):
                self.images_changed(each, event, instructions)
            elif isinstance(each, r.AttemptPlaced):
                self.placed(each)
            elif isinstance(each, r.AttemptBegan | r.AttemptClosed):
                self.passed_over.pop(each.job, None)
            elif isinstance(each, Deliver) and isinstance(each.order, DropImages):
                for id in each.order.ids:
                    job = self.world.made[id][0].job
                    hosts = self.listed.get(job, {}).get(id, ())
                    assert each.host not in hosts, f"saved work: {id} is removed while it is listed"

    def ran_s(self, id):
        return self.world.made[id][0].ran_s

    def images_changed(self, record, event, instructions):
        world, job = self.world, record.job
        before = self.listed.get(job, {})
        after = self.listed[job] = {k.image.id: k.hosts for k in record.images if k.image.id}
        if live := world.core.state.find(job):
            self.users[job] = world.core.state.submissions[live.number].user
        if job in self.passed_over:  # an image that comes now is too late for the starting attempt
            self.passed_over[job] |= after.keys() - before.keys()
        for id, hosts in before.items():
            gone = [h for h in hosts if h not in after.get(id, ())]
            if all((id, host) in world.condemned for host in gone) or len(after.get(id, ())) >= 2:
                continue
            own = [each for each in instructions if getattr(each, "job", None) == job]
            allowed = id not in after and (
                job in world.ended
                or id in world.outdated
                or not any((id, host) in world.synced for host in hosts)
                or any(self.replaces(job, new, id) for new in after)
                or (isinstance(event, Asked) and isinstance(event.request, DiscardImages))
                or any(self.does_without(job, id, hosts, each) for each in own)
            )
            assert allowed, f"saved work: {id} of job {job} is dropped from {gone} at {event}"

    def replaces(self, job, new, old):
        """An image that the starting attempt does without is itself about to be dropped."""
        passed_over = self.passed_over.get(job, ())
        is_synced = any((new, host) in self.world.synced for host in self.listed[job][new])
        will_last = new not in passed_over or old in passed_over
        return is_synced and will_last and self.ran_s(new) >= self.ran_s(old)

    def does_without(self, job, id, hosts, record):
        if isinstance(record, r.WorkLost):
            return self.have_been_away(job, hosts, self.ran_s(id))
        if isinstance(record, r.AttemptClosed) and record.retry:
            return True
        is_lost = isinstance(record, r.AttemptClosed) and record.outcome == "lost"
        may_have_run = is_lost or isinstance(record, r.AttemptBegan)
        return may_have_run and id in self.passed_over.get(job, ())

    def placed(self, record):
        job = record.job
        later = {id for id in self.listed.get(job, ()) if self.ran_s(id) > record.saved_s}
        self.passed_over[job] = later
        for id in later:
            at_stake_s = self.ran_s(id) - record.saved_s
            is_cheaper = self.have_been_away(job, self.listed[job][id], at_stake_s)
            assert is_cheaper, f"saved work: job {job} does not wait for {id}"

    def have_been_away(self, job, hosts, for_s):
        world, user = self.world, self.users[job]
        in_the_pool = {host.name for host in world.config.hosts}
        away = world.cut | world.core.runners.unreachable.get(user, set())
        return all(
            host in away and world.now - self.heard_at.get((user, host), 0) >= for_s
            for host in in_the_pool.intersection(hosts)
        )
