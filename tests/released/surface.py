"""What a release promises: its public names, its flags, and the shapes of what it stores."""

import dataclasses
import inspect
from importlib import import_module

import click
import msgspec.inspect

from maxrm.cli.main import maxrm
from maxrm.migrate.images.manifest import Manifest
from maxrm.model.pools.deployment import Deployment
from maxrm.pool.state.memberships import Entry
from maxrm.pool.state.record import Record as PoolRecord
from maxrm.scheduler.core.state.durable import Ledger
from maxrm.scheduler.core.wiring import PARTS, RECORDS
from maxrm.wire.messages.orders import Order, Report

PUBLIC = ("maxrm.client", "maxrm.policy", "maxrm.gui.widgets", "maxrm.joblib")
# A plug-in is handed a host table; only what docs/placement.md lists of it is public.
PARTLY_PUBLIC = {"maxrm.policy.HostTable", "maxrm.policy.BoolArray", "maxrm.policy.FloatArray"}
# Users are handed these, and never make one.
PRIVATE_CONSTRUCTORS = {"maxrm.client.Forward.__init__"}


def parameters(function):
    """Positional ones with their places, and each with whether it must be given."""
    found = {}
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        required = each.default is each.empty and each.kind not in (
            each.VAR_POSITIONAL,
            each.VAR_KEYWORD,
        )
        found[each.name] = [None if each.kind == each.KEYWORD_ONLY else place, required]
    return found


def python_names():
    found = {}
    for module in map(import_module, PUBLIC):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            found[path] = parameters(value) if inspect.isfunction(value) else {}
            if not inspect.isclass(value) or path in PARTLY_PUBLIC:
                continue
            if issubclass(value, msgspec.Struct) or dataclasses.is_dataclass(value):
                found[path] = parameters(value)
            for member, kept in vars(value).items():
                if inspect.isfunction(kept) and (member == "__init__" or member[0] != "_"):
                    found[f"{path}.{member}"] = parameters(kept)
    return {name: each for name, each in found.items() if name not in PRIVATE_CONSTRUCTORS}


def commands(command=maxrm, path="maxrm"):
    flags = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
    found = {
        path: {flag: [None, p.required] for p in flags for flag in (*p.opts, *p.secondary_opts)}
    }
    if isinstance(command, click.Group):
        context = click.Context(command)
        for verb in command.list_commands(context):
            found |= commands(command.get_command(context, verb), f"{path} {verb}")
    return found


def stored_shapes():
    roots = [*RECORDS, *PARTS, Ledger, Deployment, Manifest]
    found = {}

    def visit(kind):
        if isinstance(kind, msgspec.inspect.StructType):
            name = f"stored {kind.cls.__module__.split('.')[1]} {kind.cls.__name__}"
            if name in found:
                return
            found[name] = {
                field.encode_name: [place if kind.array_like else None, field.required]
                for place, field in enumerate(kind.fields)
            }
        for inner in msgspec.structs.astuple(kind):
            for each in inner if isinstance(inner, tuple) else (inner,):
                if isinstance(each, msgspec.inspect.Type | msgspec.inspect.Field):
                    visit(each)

    for kind in msgspec.inspect.multi_type_info([*roots, Entry, PoolRecord, Order, Report]):
        visit(kind)
    return found


def surface():
    return python_names() | commands() | stored_shapes()


def breaks(released, present):
    """What would stop working for those who rely on a released surface."""
    for name, members in released.items():
        if name not in present:
            yield f"{name} is gone"
            continue
        for member, (place, required) in present[name].items():
            old_place, was_required = members.get(member, (None, False))
            if required and not was_required:
                yield f"{name} now requires {member}"
            if old_place not in (None, place):
                yield f"{name} has moved {member}"
        yield from (f"{name} has lost {member}" for member in members.keys() - present[name].keys())
