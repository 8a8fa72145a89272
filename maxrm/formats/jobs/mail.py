"""The directives with which Slurm, PBS and HTCondor files ask for mail.

Each system has one for the addresses and one for the events, in any order. maxrm sends one mail,
at the end. So the events come down to "end", "failure" or "never", which `resolve` then applies.
"""

from maxrm.formats.jobs.reading import ParsedFile
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flag_values import parse_addresses
from maxrm.model.options.flags import Fields
from maxrm.system.accounts import account_name

_ONLY_AT_THE_END = "maxrm sends mail only when the job or the whole array has ended"


def read_addresses(parsed: ParsedFile, text: str) -> None:
    """A template's placeholder, such as <your email>, is no reason to refuse the job."""
    try:
        parsed.fields["mail"] = parse_addresses(text)
    except InvalidInput:
        parsed.fields["mail"] = ()
        parsed.warn(f"no mail is sent, for {text!r} is not an address")


def read_slurm_events(parsed: ParsedFile, text: str) -> None:
    events = set(text.upper().split(",")) - {"NONE"}
    _note(parsed, bool(events & {"END", "ALL"}), "FAIL" in events)
    if others := sorted(events - {"END", "ALL", "FAIL"}):
        parsed.ignore(f"--mail-type={','.join(others)}", _ONLY_AT_THE_END)


def read_pbs_events(parsed: ParsedFile, text: str) -> None:
    _note(parsed, "e" in text, "a" in text or "f" in text)
    if "b" in text:
        parsed.ignore("the b of -m", _ONLY_AT_THE_END)


def read_condor_events(parsed: ParsedFile, text: str) -> None:
    if text.lower() not in ("always", "complete", "error", "never"):
        raise InvalidInput(f"notification is Always, Complete, Error or Never, not {text!r}")
    _note(parsed, text.lower() in ("always", "complete"), text.lower() == "error")


def _note(parsed: ParsedFile, at_end: bool, on_failure: bool) -> None:
    """Several lines add up."""
    before = parsed.fields.get("mail_events")
    at_end, on_failure = at_end or before == "end", on_failure or before == "failure"
    parsed.fields["mail_events"] = "end" if at_end else "failure" if on_failure else "never"


def resolve(fields: Fields) -> None:
    """Events with no address are for the user's own account, as in those systems."""
    events = fields.pop("mail_events", None)
    if events == "never":
        fields.pop("mail", None)
    elif events:
        fields.setdefault("mail", (account_name(),))
        fields["mail_only_failure"] = events == "failure"
