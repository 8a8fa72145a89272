import os
import sys

import click

from maxrm.cli.options.job_flags import COMMAND_SETTINGS, job_flags, job_spec
from maxrm.cli.options.values import JOB_PATH
from maxrm.cli.output import json_option, print_json, warn
from maxrm.cli.submit_warnings import likely_mistakes
from maxrm.client import Client, JobSpec
from maxrm.model.options.flags import Fields


class _Submit(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Note whether `--` came before the words, which click does not tell."""
        given = list(args)
        rest = super().parse_args(ctx, args)
        count = len(ctx.params.get("words") or ())
        ctx.meta["dashed"] = given[: len(given) - count][-1:] == ["--"]
        return rest


@click.command("submit", cls=_Submit, context_settings=COMMAND_SETTINGS)
@job_flags()
@click.option("--dry-run", is_flag=True, help="Show the jobs that it would make, and make none.")
@json_option
@click.argument("words", nargs=-1, type=JOB_PATH, metavar="-- CMD... | FILE [ARG...]")
def command(words: tuple[str, ...], fields: Fields, dry_run: bool, as_json: bool) -> None:
    """Queue a batch job, and print its id.

    FILE is a Slurm or PBS script, an HTCondor submit file, or a script with #MAXRM lines; - reads
    it from stdin. Flags go before FILE, and override what it says.
    """
    if "--" in words and _names_a_file(words) and "stem" in fields.get("parameters", ()):
        raise click.UsageError(
            "the shell has expanded the pattern of --each-file; put it in quotes"
        )
    if _names_a_file(words):
        _submit_file(words, fields, dry_run, as_json)
        return
    spec = job_spec(words, fields)
    for mistake in likely_mistakes(spec):
        warn(mistake)
    if dry_run:
        _print_plan([spec], as_json)
        return
    with Client() as client:
        _submit(client, [spec], as_json)


def _names_a_file(words: tuple[str, ...]) -> bool:
    if not words or click.get_current_context().meta["dashed"]:
        return False
    from shutil import which

    return os.path.isfile(words[0]) or "/" in words[0] or which(words[0]) is None


def _submit_file(words: tuple[str, ...], fields: Fields, dry_run: bool, as_json: bool) -> None:
    from maxrm.client.job_files import fit_to_pool, read_job_file

    if "shell" in fields:
        click.get_current_context().fail("give either --shell or a file, not both")
    if "--dry-run" in words[1:] and not dry_run:
        warn("--dry-run follows the file, so it goes to the script; maxrm's own flags go first")
    read = read_job_file(words[0], words[1:], **fields)
    for warning in read.warnings:
        warn(warning)
    if dry_run:
        for wish in (each for each in read.wishes if each.kind != "hosts"):
            warn(wish.warning(known=False))
        _print_plan(list(read.specs), as_json)
        return
    with Client() as client:
        specs, warnings = fit_to_pool(read, client)
        for warning in warnings:
            warn(warning)
        _submit(client, specs, as_json)


def _submit(client: Client, specs: list[JobSpec], as_json: bool) -> None:
    if len(specs) > 1:
        for spec in specs:
            client.preview(spec)  # so that a refusal leaves none of them queued
    ids = []
    try:
        for spec in specs:
            submitted = client.submit(spec)
            ids.append(submitted.id)
            for warning in submitted.warnings:
                warn(warning)
    finally:
        if not as_json:
            sys.stdout.writelines(f"{id}\n" for id in ids)
        elif ids:
            print_json([{"id": id} for id in ids])


def _print_plan(specs: list[JobSpec], as_json: bool) -> None:
    from maxrm.cli.dry_run import print_plan

    print_plan(specs, as_json)
