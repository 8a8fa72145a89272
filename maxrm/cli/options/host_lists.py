"""An argument that names hosts as the pool file does."""

from itertools import chain

import click

from maxrm.cli.options.values import Parsed
from maxrm.formats.pool_file_values import host_names

hosts_argument = click.argument(
    "hosts",
    nargs=-1,
    required=True,
    type=Parsed("hosts", host_names),
    callback=lambda context, parameter, lists: tuple(chain.from_iterable(lists)),
)
