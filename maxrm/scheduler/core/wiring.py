"""What the scheduler is made of: its handlers, its journal records and the parts of its state.

Nothing registers itself. A feature is a module of plain functions and classes, and takes effect
by being listed here; `queue/spools.py` is a small example. Queries, which change nothing, never
reach the core. They are listed in `maxrm/scheduler/api/routes.py`.
"""

from collections.abc import Iterable
from typing import Any

from maxrm.scheduler.core import events
from maxrm.scheduler.core.accounting import budgets, estimates, fair_share, prices, statistics
from maxrm.scheduler.core.admin import audit, backup_restore, host_maintenance, retention
from maxrm.scheduler.core.admin.audit import RequestHandler, audited
from maxrm.scheduler.core.cron import entries as cron
from maxrm.scheduler.core.cron import table as cron_table
from maxrm.scheduler.core.execution import hooks, host_health, images
from maxrm.scheduler.core.migration import migration_policy, wide_jobs
from maxrm.scheduler.core.queue import changes, dispatch, spools, submissions, wake_on_lan
from maxrm.scheduler.core.reconciliation import image_copies, lost_journal, outages, reports
from maxrm.scheduler.core.reservations import book as reservation_book
from maxrm.scheduler.core.reservations import booking, enforcement
from maxrm.scheduler.core.state import records
from maxrm.scheduler.core.state.durable import Ledger, State, StatePart
from maxrm.scheduler.core.state.leader import Handler
from maxrm.wire.messages import launcher
from maxrm.wire.rpc import admin, calendar, requests
from maxrm.wire.rpc.images import DiscardImages

# An event's handlers run in this order, and each sees what the earlier ones have changed.
# `leadership.py` deals with Elected, and with Configured before the handlers here do.
EVENT_HANDLERS: dict[type, tuple[Handler, ...]] = {
    events.Configured: (
        lost_journal.return_images,
        outages.close_inherited_moves,
        enforcement.rebuild_bookings,
        prices.note_terms,
        audit.note_settings,
    ),
    events.Ticked: (
        host_health.reinstate_due_hosts,
        outages.check_links_and_timeouts,
        migration_policy.review_running_jobs,
        wide_jobs.review_wide_jobs,
        dispatch.request_periodic_pass,
        spools.sweep_spools,
        hooks.run_due_hooks,
        cron.fire_due_entries,
        enforcement.enforce_reservations,
        statistics.sample_pool,
        host_maintenance.finish_reboots,
        wake_on_lan.wake_hosts,
    ),
    events.Settled: (dispatch.place_jobs, images.back_up_after_placement),
    events.HostsReported: (host_health.update_hosts,),
    events.MembershipChanged: (
        lost_journal.look_for_lost_jobs,
        changes.add_or_remove_user,
        cron.remove_entries_of_user,
        booking.remove_reservations_of_user,
    ),
    events.LauncherRestarted: (outages.launcher_restarted,),
    launcher.Reported: (lost_journal.note_images, reports.handle_report),
    launcher.LinkDown: (outages.link_down,),
    launcher.ImageCopied: (image_copies.image_copied,),
    retention.JobsExpired: (retention.drop_jobs,),
}

# A handler returns the answer, or raises MaxrmError before it has recorded anything. If it does
# record something, its answer is stored, and a repeat of the request gets that answer again.
REQUEST_HANDLERS: dict[type, RequestHandler[Any]] = {
    requests.SubmitJob: submissions.submit_job,
    requests.ChangeJobs: audited(changes.change_jobs, audit.describe_job_changes),
    requests.EditJob: audited(changes.edit_job, audit.describe_edit),
    requests.MoveJob: audited(migration_policy.move_on_request, audit.describe_move),
    DiscardImages: migration_policy.discard_on_request,
    calendar.AddCronEntries: cron.add_entries,
    calendar.EditCronEntry: cron.edit_entry,
    calendar.RemoveCronEntries: audited(cron.remove_entries, audit.describe_cron_removal),
    calendar.AddReservation: audited(booking.add_reservation, audit.describe_maintenance),
    calendar.RemoveReservations: audited(
        booking.remove_reservations, audit.describe_reservation_removal
    ),
    admin.DrainHosts: host_maintenance.drain,
    admin.ResumeHosts: host_maintenance.resume,
    admin.VisitHost: host_maintenance.visit,
    admin.RebootHost: host_maintenance.reboot_host,
    admin.NoteBackup: audit.note_backup,
    admin.SetRetention: retention.set_retention,
    backup_restore.SkipIds: backup_restore.record_skipped_ids,
}

# The features' parts of the durable state. Snapshots store each under its class name.
PARTS: tuple[type[StatePart], ...] = (
    fair_share.PastUse,
    estimates.Experience,
    lost_journal.LostJournal,
    cron_table.CronTable,
    reservation_book.ReservationBook,
    spools.SpoolsToSweep,
    prices.HostTerms,
    budgets.MonthlyUse,
    statistics.PoolTallies,
    audit.AuditLog,
    host_maintenance.Reboots,
    retention.Retention,
)

# The records that a journal may hold, each under its class name. A journal with a record that is
# missing here cannot be read, so none is ever removed, and a test checks that all are listed.
RECORDS: tuple[type[records.Record], ...] = (
    records.EpochBegan,
    records.LeaseChanged,
    records.RequestServed,
    records.UserJoined,
    records.UserLeft,
    records.HostMeasured,
    records.HostDrained,
    records.HostFailed,
    records.StraysNoted,
    records.BlobStored,
    records.JobSubmitted,
    records.SubmissionChanged,
    records.WaitingJobsChanged,
    records.CancelAsked,
    records.RequeueAsked,
    records.AttemptPlaced,
    records.AttemptBegan,
    records.SuspensionChanged,
    records.AttemptClosed,
    records.UsageCorrected,
    records.RemarksNoted,
    records.AttemptNumberUsed,
    records.CpuBaselineExceeded,
    records.JobDetached,
    hooks.HookPlaced,
    hooks.HookClosed,
    records.ImagesChanged,
    records.WorkLost,
    records.HostsForgiven,
    records.SavingChanged,
    records.CheckpointProblemNoted,
    estimates.KindFoundUnmovable,
    estimates.KindFoundMovable,
    fair_share.HalfLifeChanged,
    prices.HostTermsChanged,
    statistics.PoolWatched,
    lost_journal.JournalReplaced,
    lost_journal.LostImageFound,
    lost_journal.LostImageReturned,
    lost_journal.LossRestored,
    reservation_book.ReservationMade,
    reservation_book.ReservationEnded,
    spools.SpoolsSwept,
    cron_table.CronEntryAdded,
    cron_table.CronEntryEdited,
    cron_table.CronEntryRemoved,
    cron_table.CronRunNoted,
    cron_table.CronEntryAdvanced,
    audit.ActAudited,
    audit.SettingsNoted,
    backup_restore.IdsSkipped,
    backup_restore.SubmissionRestored,
    backup_restore.PartRestored,
    host_maintenance.RebootChanged,
    retention.RetentionChanged,
    retention.HistoryDropped,
)


def new_state(ledger: Ledger | None = None, parts: Iterable[StatePart] = ()) -> State:
    """A state with every part of PARTS. Whatever is not given starts empty."""
    given = {type(part): part for part in parts}
    return State(ledger or Ledger(), [given.get(kind) or kind() for kind in PARTS])
