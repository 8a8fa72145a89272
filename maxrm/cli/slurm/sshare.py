"""Lists the accounts that you may charge."""

from maxrm.cli.slurm.arguments import Arguments
from maxrm.cli.slurm.sacctmgr import TABLE_OPTIONS, print_accounts


def main(words: list[str]) -> None:
    given = Arguments(words, f"{TABLE_OPTIONS} U:Users o:format=")
    given.refuse_words()
    print_accounts(given.listed("format") or ["Account", "User"], given)
