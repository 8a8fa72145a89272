"""The questions and reports of the verbs that start, stop and join pools."""

import sys
from collections.abc import Sequence

import click

from maxrm.cli.output import print_message, printable, warn
from maxrm.model.options.host_ranges import consecutive_runs
from maxrm.model.pools.reports import PoolReport, Remark

pool_option = click.option(
    "--pool", metavar="NAME", help="The pool that is meant, if not the default one."
)
host_keys_option = click.option(
    "--accept-host-keys", is_flag=True, help="Trust SSH host keys that are not known yet."
)


def progress(line: str) -> None:
    sys.stderr.write(f"{printable(line)}\n")


def ask(question: str) -> bool:
    """Ask a yes-or-no question. Without a terminal the answer is no."""
    return sys.stdin.isatty() and click.confirm(question, err=True)


def confirm_keys(fingerprints: dict[str, str]) -> bool:
    progress("These hosts' SSH keys are not known yet:")
    width = max(map(len, fingerprints))
    for host, fingerprint in fingerprints.items():
        progress(f"  {host:{width}}  {fingerprint}")
    return ask("Trust them all?")


def format_hosts(hosts: Sequence[str]) -> str:
    """All the hosts. In a long list, numbered neighbours become a range, as in the pool file."""
    return ", ".join(name for name, _ in _ranges(hosts))


def format_first_hosts(hosts: Sequence[str]) -> str:
    """Like `format_hosts`, but a long list ends with the number of the other hosts."""
    ranges = _ranges(hosts)
    if len(ranges) <= 10:
        return format_hosts(hosts)
    more = sum(count for _, count in ranges[8:])
    return ", ".join(name for name, _ in ranges[:8]) + f" and {more} more"


def _ranges(hosts: Sequence[str]) -> list[tuple[str, int]]:
    """Names and ranges, each with the number of its hosts."""
    ranges = []
    for run in consecutive_runs(hosts):
        if len(hosts) > 6 and len(run.numbers) > 2:
            ranges.append((f"{run.stem}[{run.span}]", len(run.numbers)))
        else:
            ranges += [(host, 1) for host in run.hosts]
    return ranges


def count_hosts(hosts: Sequence[str]) -> str:
    return f"{len(hosts)} host{'s' * (len(hosts) != 1)}"


def print_report(report: PoolReport, headline: str, changes: str) -> int:
    """Print what was done, and return the exit status. `changes` is the title of that list."""
    print(printable(headline))
    for fact in report.facts:
        print(printable(f"{_sentence(fact)}."))
    if report.changes:
        print(f"{changes}:")
    for change in report.changes:
        print(
            printable(
                f"  {change.text}"
                + (f" ({format_first_hosts(change.hosts)})" if change.hosts else "")
            )
        )
    if report.notice:
        print(f"\nSend this to the desktops' owners:\n\n{report.notice}")
    sys.stdout.flush()
    for warning in report.warnings:
        warn(_sentence(warning))
    for failure in report.failures:
        print_message(_sentence(failure))
    return 1 if report.failures else 0


def _sentence(remark: Remark) -> str:
    return f"{format_hosts(remark.hosts)}: {remark.text}" if remark.hosts else remark.text
