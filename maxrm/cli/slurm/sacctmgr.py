"""Lists the accounts that you may charge."""

from collections.abc import Sequence

from maxrm.cli.slurm.arguments import Arguments
from maxrm.cli.slurm.layouts import Field, print_table
from maxrm.client import Client
from maxrm.model.errors import InvalidInput

TABLE_OPTIONS = "n:noheader p:parsable P:parsable2"
_FIELDS: list[Field[tuple[str, str]]] = [
    Field("User", lambda row: row[0]),
    Field("Account", lambda row: row[1]),
    Field("Cluster", lambda row: "maxrm"),
]


def main(words: list[str]) -> None:
    given = Arguments(words, f"{TABLE_OPTIONS} s:associations")
    verb, what, *rest = [*given.words, "", ""][: max(len(given.words), 2)]
    if verb not in ("list", "show") or not what.lower().startswith(("user", "assoc", "account")):
        raise InvalidInput("maxrm only lists users, accounts and associations; see the pool file")
    formats = [word[7:] for word in rest if word.lower().startswith("format=")]
    print_accounts(",".join(formats or ["User,Account"]).split(","), given)


def print_accounts(names: Sequence[str], given: Arguments) -> None:
    with Client() as client:
        status = client.status()
    print_table([(status.user, account) for account in status.accounts], names, _FIELDS, given)
