"""Reads the commands' options."""

from maxrm.formats.jobs.directives import take_options
from maxrm.model.errors import InvalidInput
from maxrm.system.accounts import user_name


class BadOption(InvalidInput):
    """sbatch, srun and salloc exit with 255 for a mistake in an option."""


def job_options(
    words: list[str], names: dict[str, str], letters: dict[str, str]
) -> list[tuple[str, str]]:
    """Take the options of sbatch, srun or salloc from the front of `words`, and a `--` too."""
    try:
        options = list(take_options(words, names, letters))
    except InvalidInput as error:
        raise BadOption(str(error)) from None
    del words[: words[:1] == ["--"]]
    return options


class Arguments:
    """`table` has a word for each option, such as `j:jobs=`: its letter, name, and = for a value.

    Any other option is refused by name. As with getopt, options may follow the other words.
    """

    def __init__(self, words: list[str], table: str) -> None:
        names: dict[str, str] = {}
        letters: dict[str, str] = {}
        for entry in table.split():
            letter, _, option = entry.rpartition(":")
            name = option.rstrip("=?")
            names[name] = option[len(name) :]
            letters |= dict.fromkeys(letter, name)
        self._given: dict[str, list[str]] = {}
        self.words: list[str] = []
        words = list(words)
        while words:
            for name, value in take_options(words, names, letters):
                self._given.setdefault(name, []).append(value)
            self.words += [word for word in words[:1] if word != "--"]
            del words[:1]
        if set(self.listed("clusters")) - {"all", "maxrm"}:
            raise InvalidInput("--clusters can name only maxrm, or all")

    def __contains__(self, name: str) -> bool:
        return name in self._given

    def value(self, name: str, default: str = "") -> str:
        return self._given.get(name, [default])[-1]

    def listed(self, *names: str) -> list[str]:
        """The items between commas, of every use of these options."""
        values = (value for name in names for value in self._given.get(name, ()))
        return [item for value in values for item in value.split(",") if item]

    def users(self) -> list[str]:
        """The names of the users that were given by name or by number."""
        given = self.listed("user", "uid")
        return [user_name(int(user)) if user.isdecimal() else user for user in given]

    def refuse_words(self) -> None:
        if self.words:
            raise InvalidInput(f"Unknown arguments: {' '.join(self.words)}")
