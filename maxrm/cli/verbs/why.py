import click

from maxrm.cli.job_output import job_argument, moment_text
from maxrm.cli.output import json_option, print_json, print_table, printable
from maxrm.client import Client
from maxrm.model.jobs import Placement
from maxrm.model.units import format_duration


@click.command("why")
@json_option
@job_argument
def command(job: str, as_json: bool) -> None:
    """Explain why a job waits, or why it got its host."""
    with Client() as client:
        why = client.why(job)
    if as_json:
        print_json(why)
        return
    print(printable(f"Job {why.job} is {why.state}: {why.summary}"))
    if why.expected_start_at is not None:
        print(f"Expected start: {moment_text(why.expected_start_at)}")
    if why.expected_run_s is not None:
        print(f"Expected run time: {format_duration(why.expected_run_s)}")
    if why.placement and why.placement.likely_unmovable:
        print("Expected to move: no; a similar job could not, so its eviction risk counts in full")
    if why.priority:
        print("\nPriority in the queue (higher starts sooner):")
        terms = [*why.priority.items(), ("total", sum(why.priority.values()))]
        print_table(("TERM", "VALUE"), ((term, f"{value:.3f}") for term, value in terms))
    if why.placement:
        _print_placement(why.placement)


def _print_placement(placement: Placement) -> None:
    left, rows = placement.hosts, []
    for constraint, count in placement.removed.items():
        left -= count
        rows.append((constraint, count, left))
    print(f"\nHosts that meet the constraints: {left} of {placement.hosts}")
    if rows:
        print_table(("CONSTRAINT", "REMOVED", "LEFT"), rows)
    if placement.best:
        hidden = "; the chance of an owner's return counts too" * placement.hides_a_cost
        print(f"\nBest scores (the smallest wins{hidden}):")
        terms = list({term: None for score in placement.best for term in score.terms})
        print_table(
            ("HOST", "TOTAL", *map(str.upper, terms)),
            (
                (score.host, f"{score.total:.3f}", *(f"{score.terms.get(t, 0):.3f}" for t in terms))
                for score in placement.best
            ),
        )
