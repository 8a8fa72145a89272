"""What each command of an HTCondor submit file means for one job."""

import posixpath
from collections.abc import Callable

from maxrm.formats.jobs import mail
from maxrm.formats.jobs.condor import values
from maxrm.formats.jobs.condor.macros import evaluate
from maxrm.formats.jobs.reading import ParsedFile
from maxrm.model.errors import InvalidInput
from maxrm.model.options.flag_values import parse_signal, parse_uses
from maxrm.model.options.flags import Fields
from maxrm.model.platforms import DEV_NULL

_FLAVOURS_S = {
    "espresso": 1200, "microcentury": 3600, "longlunch": 7200, "workday": 28_800,
    "tomorrow": 86_400, "testmatch": 259_200, "nextweek": 604_800,
}  # fmt: skip
SYNONYMS = {
    "args": "arguments", "env": "environment", "initial_dir": "initialdir", "iwd": "initialdir",
    "stdin": "input", "stdout": "output", "stderr": "error", "prio": "priority",
    "requestcpus": "request_cpus", "requestmemory": "request_memory",
    "requestgpus": "request_gpus", "requestdisk": "request_disk", "jobbatchname": "batch_name",
    "transferinputfiles": "transfer_input_files", "transferoutputfiles": "transfer_output_files",
    "shouldtransferfiles": "should_transfer_files", "+jobbatchname": "batch_name",
    "whentotransferoutput": "when_to_transfer_output", "+maxruntime": "allowed_execute_duration",
    "allowed_job_duration": "allowed_execute_duration",
    "+successcheckpointexitcode": "checkpoint_exit_code",
}  # fmt: skip
_UNSUPPORTED = {
    "docker_image": "containers", "container_image": "containers",
    "+singularityimage": "containers",
    "output_destination": "other destinations for results", "grid_resource": "grids",
    "+precmd": "commands before the job", "+postcmd": "commands after the job",
    "retry_until": "conditions on retries", "cron_minute": "repeats; use 'maxrm cron'",
    "cron_hour": "repeats; use 'maxrm cron'", "remote_initialdir": "remote folders",
}  # fmt: skip
# These commands are accepted only with a value that asks for nothing.
_SUPPORTED_VALUES = {
    "success_exit_code": ("0",), "on_exit_remove": ("true",),
    "noop_job": ("false",), "preserve_relative_paths": ("false",),
    "universe": ("vanilla", "standard", "local", "scheduler", "parallel"),
}  # fmt: skip
_ALREADY_THE_DEFAULT = (
    "getenv", "when_to_transfer_output", "transfer_executable", "stream_output", "stream_error",
    "stream_input", "copy_to_spool",
)  # fmt: skip
_WHY_IGNORED = {
    "log": "'maxrm show' has the job's events",
    "rank": "the pool chooses among the hosts that fit",
    "request_disk": "maxrm sets no disk space aside",
    "transfer_checkpoint_files": "the job's whole folder is kept",
}
_IGNORED = (
    "accounting_group_user", "coresize", "image_size", "job_lease_duration",
    "job_max_vacate_time", "kill_sig_timeout", "leave_in_queue", "log_xml", "nice_user",
    "max_idle", "on_exit_hold", "on_exit_hold_reason", "on_exit_hold_subcode",
    "periodic_hold", "periodic_hold_reason", "periodic_hold_subcode", "periodic_release",
    "periodic_remove", "require_gpus", "gpus_minimum_capability", "gpus_maximum_capability",
    "gpus_minimum_runtime", "run_as_owner", "use_x509userproxy", "x509userproxy", "description",
    "want_graceful_removal", "use_oauth_services", "next_job_start_delay", "keep_claim_idle",
    "job_machine_attrs", "stack_size", "email_attributes", "transfer_input", "transfer_output",
    "transfer_error", "max_transfer_input_mb", "max_transfer_output_mb", "retry_request_memory",
)  # fmt: skip


def _whole(field: str) -> Callable[[str], Fields]:
    return lambda text: {field: int(evaluate(text))}


def _text(field: str) -> Callable[[str], Fields]:
    return lambda text: {field: text}


def _transfer(text: str) -> Fields:
    if text.upper() not in ("YES", "NO", "IF_NEEDED", "TRUE", "FALSE"):
        raise InvalidInput(f"should_transfer_files is YES, NO or IF_NEEDED, not {text!r}")
    return {"transfer": text.upper() not in ("NO", "FALSE")}


def _flavour(text: str) -> Fields:
    if text.strip('"').lower() not in _FLAVOURS_S:
        raise InvalidInput(f"{text} is not a job flavour; they are {', '.join(_FLAVOURS_S)}")
    return {"time_limit_s": float(_FLAVOURS_S[text.strip('"').lower()])}


# Beside JobSpec fields these give `executable`, `arguments` and `transfer`, for `job_fields`.
_FIELDS: dict[str, Callable[[str], Fields]] = {
    "executable": _text("executable"),
    "shell": lambda text: {"executable": "/bin/sh", "arguments": ["-c", text]},
    "arguments": lambda text: {"arguments": values.parse_arguments(text)},
    "environment": lambda text: {"env": values.parse_environment(text)},
    "initialdir": _text("folder"),
    "input": _text("input"),
    "output": _text("output"),
    "error": _text("error"),
    "batch_name": lambda text: {"name": text.strip('"')},
    "accounting_group": _text("account"),
    "request_cpus": _whole("cpus"),
    "request_gpus": _whole("gpus"),
    "request_memory": lambda text: {"memory_mib": values.parse_memory(text) or None},
    "gpus_minimum_memory": lambda text: {"gpu_memory_mib": values.parse_memory(text)},
    "allowed_execute_duration": lambda text: {"time_limit_s": float(evaluate(text))},
    "+jobflavour": _flavour,
    "max_retries": _whole("retries"),
    "max_materialize": lambda text: {"max_running": max(int(evaluate(text)), 0) or None},
    "deferral_time": lambda text: {"start_at": float(evaluate(text))},
    "hold": lambda text: {"hold": values.parse_bool(text)},
    "checkpoint_exit_code": _whole("checkpoint_exit_code"),
    "+checkpointsig": lambda text: {"checkpoint_signal": parse_signal(text.strip('"'))},
    "should_transfer_files": _transfer,
    "transfer_input_files": lambda text: {"stage_in": values.parse_files(text)},
    "transfer_output_files": lambda text: {"stage_out": values.parse_files(text) or (DEV_NULL,)},
    "transfer_output_remaps": lambda text: {"renames": values.parse_remaps(text)},
    "machine_count": _whole("nodes"),
}
READ = frozenset(
    {
        *_FIELDS,
        *_UNSUPPORTED,
        *_SUPPORTED_VALUES,
        "priority",
        "concurrency_limits",
        "requirements",
        "notification",
        "notify_user",
    }
)
KNOWN = READ | {*_ALREADY_THE_DEFAULT, *_WHY_IGNORED, *_IGNORED, "kill_sig"}


def read_command(parsed: ParsedFile, name: str, text: str) -> None:
    """Add the fields of one command in READ. Its macros must have been filled in."""
    if name in _FIELDS:
        parsed.set(**_FIELDS[name](text))
    elif name == "priority":
        parsed.set_priority(int(evaluate(text)))
    elif name == "concurrency_limits":
        parsed.use(parse_uses(text, ":"))
    elif name == "notify_user":
        mail.read_addresses(parsed, text)
    elif name == "notification":
        mail.read_condor_events(parsed, text)
    elif name == "requirements":
        fields, ignored = values.parse_requirements(text)
        parsed.set(**fields)
        for clause in ignored:
            parsed.ignore(f"the requirement {clause}", "a pool's hosts have no such attribute")
    elif name in _UNSUPPORTED:
        raise InvalidInput(f"maxrm cannot honour {name}, for a pool has no {_UNSUPPORTED[name]}")
    elif text.lower() not in _SUPPORTED_VALUES[name]:
        raise InvalidInput(
            f"maxrm cannot honour {name} = {text}; "
            f"it can honour {' or '.join(_SUPPORTED_VALUES[name])}"
        )


def ignore_command(parsed: ParsedFile, name: str) -> None:
    """Warn of a command that is not read, unless maxrm does what it asks anyway."""
    if name in _ALREADY_THE_DEFAULT:
        return
    if name in _WHY_IGNORED:
        parsed.ignore(name, _WHY_IGNORED[name])
    else:
        parsed.ignore(name)


def job_fields(fields: Fields, folder: str) -> Fields:
    """The JobSpec fields of what `read_command` gathered, for a submission from `folder`."""
    if "executable" not in fields:
        raise InvalidInput("no executable is set before this queue statement")
    # The executable is relative to the folder of the submission, and all else to initialdir.
    program = posixpath.normpath(posixpath.join(folder, fields.pop("executable")))
    fields["command"] = (program, *fields.pop("arguments", ()))
    fields["folder"] = posixpath.normpath(posixpath.join(folder, fields.get("folder", "")))
    mail.resolve(fields)
    if not fields.pop("transfer", True):
        fields.pop("stage_in", None)
        fields.pop("stage_out", None)
        fields.pop("renames", None)
    return fields
