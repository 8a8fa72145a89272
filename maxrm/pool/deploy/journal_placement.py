"""The decisions of `maxrm up` about the journal: whether it is lost, and which hosts keep it."""

from msgspec.structs import replace

from maxrm.model.errors import Refused
from maxrm.model.pools.config import PoolConfig
from maxrm.pool.deploy.reports import ReportBuilder
from maxrm.pool.deploy.survey import HostSurvey
from maxrm.pool.scheduler_queries import ask_status, why_nobody_leads
from maxrm.pool.state import etcd_plan, journal_loss
from maxrm.pool.state.record import Record, seed_host_of
from maxrm.wire.journal_files import LOST


def is_lost_before_start(survey: HostSurvey, config: PoolConfig, record: Record) -> bool:
    """Whether the hosts' files prove that the journal is lost."""
    founders = record.etcd.shared.founders if record.etcd else ()
    founder = survey.probed.get(founders[0]) if len(founders) == 1 else None
    # A sole founder of etcd that has its data may just be waiting for new members to join.
    may_be_growing = founder is not None and founder.holdings.etcd_data
    return _is_lost(survey, config, record) and not may_be_growing


def is_lost_after_start(survey: HostSurvey, config: PoolConfig, record: Record) -> bool:
    """Probe again, since some losses show only once the services run, such as an empty etcd."""
    holders = {*record.config.schedulers, *(record.etcd.shared.members if record.etcd else ())}
    survey.probe([host for host in holders if host in survey.probed], config, record)
    seed = survey.probed.get(seed_host_of(record))
    if record.needs_journal or (seed and seed.holdings.journal):
        return False
    return _is_lost(survey, config, record) or why_nobody_leads(record.membership) == LOST


def _is_lost(survey: HostSurvey, config: PoolConfig, record: Record) -> bool:
    holdings = {host: probed.holdings for host, probed in survey.probed.items()}
    if not journal_loss.looks_lost(record, holdings):
        return False
    if record.etcd is None and any(
        holdings[host].journal for host in config.schedulers if host in holdings
    ):
        return False  # the folder has been moved to a new scheduler host
    # A scheduler that still runs in its state folder has the journal, whatever its files say.
    may_answer = any(
        pool.has_record and pool.deployed and pool.address.pool_id == record.address.pool_id
        for probed in survey.probed.values()
        for pool in probed.pools
    )
    return not (may_answer and ask_status(record.membership, 3.0))


def place_journal(
    survey: HostSurvey, config: PoolConfig, record: Record, notes: ReportBuilder, *, is_live: bool
) -> tuple[PoolConfig, Record]:
    """Decide which hosts schedule and where etcd runs. Raises if the queue would be lost.

    Returns the configuration with the schedulers that will really run, and the record with the
    plan for etcd.
    """
    led_by = _present_scheduler(survey, record)
    if record.etcd is None:
        if led_by and led_by not in config.schedulers:
            if is_live:
                raise Refused(
                    f"the queue and the history are on {led_by}; keep it as a <scheduler> while "
                    "you add the others, or start afresh after 'maxrm down'"
                )
            notes.warnings.append(("", f"the earlier history stays behind on {led_by}"))
            led_by = None
        # One host begins the journal, and the others cannot lead until it has.
        led_by = led_by or next(host for host in config.schedulers if host in survey.probed)
        if led_by not in survey.probed:
            why = survey.explain(led_by)
            raise Refused(f"the queue is on {led_by}, which cannot be used: {why}")
        is_new_host = led_by not in record.config.schedulers and not record.needs_journal
        if is_new_host and not survey.probed[led_by].holdings.journal:
            record = journal_loss.with_new_journal(record)
    arranged = etcd_plan.arrange(
        config,
        before=record.etcd,
        led_by=led_by,
        addresses=survey.addresses(survey.hosts),
        programs={h: p.etcd for h, p in survey.probed.items() if p.etcd and h in survey.hosts},
    )
    notes.facts += [("", note) for note in arranged.notes]
    return arranged.config, replace(record, etcd=arranged.plan)


def _present_scheduler(survey: HostSurvey, record: Record) -> str | None:
    """The first scheduler so far, or None if there is no journal to keep."""
    if not record.generation or (record.needs_journal and record.origin.follows_a_loss):
        return None
    old = record.config.schedulers[0]
    # The host may have a new name, as localhost does when the pool grows.
    machine = survey.machines([old])
    return next((h for h in survey.hosts if h == old or survey.machines([h]) & machine), old)
