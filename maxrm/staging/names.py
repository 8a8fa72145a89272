"""What staged things are called: trees in a store, and files in a user's state folder."""

FOLDER = "staging"


def inputs(spool: str) -> str:
    return f"{spool}/inputs"


def results(spool: str, job: str) -> str:
    return f"{spool}/results-{job}"


def saved_state(spool: str, job: str) -> str:
    """The scratch folder of a program that saved its own state, and will be started again."""
    return f"{spool}/saved-{job}"


def at_checkpoint(image: str) -> str:
    return f"images/{image}"


def scratch_path(job: str) -> str:
    """The path is the same on every host, since a restored job reopens its files by name."""
    return f"{FOLDER}/scratch/{job}"


def content_path(content: str) -> str:
    return f"{FOLDER}/contents/{content}"
