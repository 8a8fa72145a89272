"""Previews and submits drafts. These calls block, so they are for worker threads."""

from typing import NamedTuple, cast

from maxrm.client import Client, CronSpec, Explanation, InvalidInput, MaxrmError, fit_to_pool
from maxrm.gui.kit import wording
from maxrm.gui.submit.draft import Draft, Plan, field_of_error, plan_of
from maxrm.model.cron import Missed, Overlap


class Sent(NamedTuple):
    lines: list[str]  # what was done, and then any warnings
    jobs: list[str]


def preview(plan: Plan, client: Client) -> Explanation:
    return client.preview(fit_to_pool(plan.file, client)[0][0])


def checked(draft: Draft, client: Client) -> Plan:
    plan = plan_of(draft)
    preview(plan, client)
    return plan


def send(draft: Draft, client: Client) -> Sent:
    """Submit or schedule a batch job. An error's `field` is a key of the draft."""
    try:
        return _send(draft, client)
    except MaxrmError as error:
        if key := field_of_error(error, draft):
            raise InvalidInput(str(error), key) from None
        raise


def _send(draft: Draft, client: Client) -> Sent:
    specs, warnings = fit_to_pool(plan_of(draft).file, client)
    if draft.get("when") == "recurring":
        entries = [
            CronSpec(
                expression=draft.get("cron", ""),
                job=spec,
                zone=draft.get("tz") or None,
                missed=cast(Missed, draft.get("missed", "once")),
                overlap=cast(Overlap, draft.get("overlap", "skip")),
            )
            for spec in specs
        ]
        entry = client.cron.add_all(entries)[0]
        first = wording.maybe(lambda at: f" Its first run is {wording.moment(at)}.", entry.next_at)
        return Sent([f"It is in the schedule as {entry.name}.{first}", *warnings], [])
    for spec in specs if len(specs) > 1 else ():
        client.preview(spec)  # so that a refusal leaves none of them queued
    ids: list[str] = []
    for spec in specs:
        try:
            submitted = client.submit(spec)
        except MaxrmError as error:
            if not ids:
                raise
            warnings.insert(0, f"the file's other jobs are not: {error}")
            break
        ids.append(submitted.id)
        warnings += submitted.warnings
    what = f"Job {ids[0]} is" if len(ids) == 1 else f"Jobs {wording.few(ids)} are"
    return Sent([f"{what} submitted.", *warnings], ids)
