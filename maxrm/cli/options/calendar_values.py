"""The options for cron expressions and time zones, which `cron` and `reserve` share."""

import click

from maxrm.cli.options.values import Parsed
from maxrm.client.time_zones import zone_name
from maxrm.model.options.cron_syntax import plain_expression


def _expression(text: str) -> str:
    plain_expression(text)
    return " ".join(text.split())


EXPRESSION = Parsed("expression", _expression)
zone_option = click.option(
    "--tz",
    "zone",
    type=Parsed("zone", zone_name),
    help="The expression's time zone, such as Europe/Berlin; this machine's by default.",
)
