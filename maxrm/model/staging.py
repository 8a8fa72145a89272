"""The result of fetching a staged job's files."""

from msgspec import Struct


class Fetched(Struct, frozen=True):
    files: tuple[str, ...] = ()  # the paths written, logs included
    missing: tuple[str, ...] = ()  # what was to be staged out, but the job did not make
