import click

from maxrm.cli import pool_output
from maxrm.cli.output import json_option, print_json, printable
from maxrm.model.pools.reports import Finding


@click.command("doctor")
@click.argument("file", required=False)
@pool_output.pool_option
@json_option
@pool_output.host_keys_option
def command(file: str | None, pool: str | None, as_json: bool, accept_host_keys: bool) -> int:
    """Test each host of your pool, or of the pool file FILE, and give remedies.

    It exits with 1 if there is a problem, which stops jobs; a warning only costs a feature.
    """
    from maxrm.client.management.lifecycle import diagnose

    keys = (lambda keys: True) if accept_host_keys else None
    findings = diagnose(pool, file, pool_output.progress, keys)
    if as_json:
        print_json(findings)
    else:
        _print(findings)
    return int(any(finding.verdict == "problem" for finding in findings))


def _print(findings: list[Finding]) -> None:
    hosts_of: dict[tuple[str, str, str, str], list[str]] = {}
    order = ("ok", "warning", "problem")
    for found in sorted(findings, key=lambda found: order.index(found.verdict)):
        key = (found.verdict, found.check, found.detail, found.remedy)
        hosts_of.setdefault(key, []).append(found.host)
    for (verdict, check, detail, remedy), hosts in hosts_of.items():
        names = (
            pool_output.format_first_hosts(hosts)
            if verdict == "ok"
            else pool_output.format_hosts(hosts)
        )
        print(printable(f"{verdict:8} {check:14} {names}: {detail}"))
        label = "hint:" if verdict == "ok" else "remedy:"
        for line in remedy.splitlines():
            print(printable(f"{'':8} {label:14} {line}"))
            label = ""
