"""The names that a release sends to other processes or leaves on disk, beyond its public surface.

Classes are found by walking the whole package, so moving a module changes nothing here. This file
runs against any release: `python compatibility.py` prints the record of the maxrm on the path.
"""

# ruff: noqa: SIM905

import ast
import inspect
import json
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import msgspec.inspect

import maxrm

ROOT = Path(maxrm.__file__).parent
PUBLIC = ("maxrm.client", "maxrm.policy", "maxrm.gui.widgets")

# Units, crontabs, authorized_keys, stored plans and running services start these with `python -m`.
STARTED_BY_NAME = """
maxrm maxrm.launch maxrm.monitor_master maxrm.monitor_slave maxrm.monitor_slave.desktop
maxrm.pool.agent maxrm.pool.etcd_member maxrm.pool.keeper maxrm.pool.tender maxrm.runner
maxrm.scheduler maxrm.cli.slurm maxrm.cli.remote_shell
""".split()
OTHER_PROGRAMS = "maxrm.migrate.probe maxrm.monitor_slave.check maxrm.monitor_slave.speed".split()
RUN_BY_PATH = ["client/executor_call.py"]  # queued Executor calls hold its path
ENTRY_POINTS = ["maxrm.cli.main:main", "maxrm:Executor"]

# Names of files, folders, sockets and marks. `{}` stands for a value, such as the pool's id.
STORED_NAMES = """
maxrm-{} .config deployment record invitation ssh keeper.plan keeper.lock keeper.children keeper.log
change.lock boot pools machines membership default-pool clusters known_hosts journal.sqlite
journal.moving history.sqlite etcd etcd-keys curves-{} owner speed images staging runner lock
runner.log epoch socket records supervisors scripts attempts {}@{} streams.socket manifest
temporary.tar .released gui.json maxrm-{}-{} maxrm-{}-jump maxrm-{}.service maxrm-{}-{}-cluster
maxrm-slave- maxrm-join- maxrm-opt-out .maxrm-opt-out maxrm-owner-watch.desktop maxrm-cluster-1
maxrm.policies scheduler tender monitor-slave monitor-master-{} \0maxrm-agent\0
maxrm-server.socket maxrm-server.token MAXRM_SCRATCH
""".split()
# These sentences are stored or sent, and the receiver decides on their words.
SENTENCES = [
    "has changed since the checkpoint",
    "another host is much faster for it now",
    "the attempt is not on this host",
]
# A struct without a tag is recorded only if it is defined here. The last name is 0.1.0's.
SENT_FROM = (
    "maxrm.wire.",
    "maxrm.model.",
    "maxrm.pool.agent_protocol",
    "maxrm.pool.errands",
)


@cache
def modules():
    """Every module that can be imported without side effects, except those that need Qt."""
    paths = (path.relative_to(ROOT.parent).with_suffix("") for path in sorted(ROOT.rglob("*.py")))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    return [
        import_module(name)
        for name in names
        if not name.endswith("__main__") and not name.startswith("maxrm.gui")
    ]


def subclasses(base):
    modules()
    found = set()
    for kind in base.__subclasses__():
        found |= {kind, *subclasses(kind)}
    return {kind for kind in found if kind.__module__.startswith("maxrm.")}


def shape(struct):
    """Each field, nested ones and allowed words too, with its place and whether it is required."""
    found = {}

    def visit(kind, path, outer):
        if isinstance(kind, msgspec.inspect.LiteralType):
            found.update({f"{path}={value}": [None, False] for value in kind.values})
        elif isinstance(kind, msgspec.inspect.StructType):
            if kind.tag is not None:
                found[f"{path}[{kind.tag_field}={kind.tag}]"] = [None, False]
            # A tagged struct has an entry of its own, and surface.json has the job's description.
            if kind.cls in outer or (outer and (kind.tag or kind.cls.__name__ == "JobSpec")):
                return
            for place, field in enumerate(kind.fields):
                name = f"{path}.{field.encode_name}".lstrip(".")
                found[name] = [place if kind.array_like else None, field.required]
                visit(field.type, name, (*outer, kind.cls))
        else:
            for inner in msgspec.structs.astuple(kind):
                for each in inner if isinstance(inner, tuple) else (inner,):
                    if isinstance(each, msgspec.inspect.Type):
                        visit(each, path, outer)

    visit(msgspec.inspect.type_info(struct), "", ())
    return found


def messages():
    """Yields each struct's name on the wire, or "untagged", with the class."""
    for struct in sorted(subclasses(msgspec.Struct), key=lambda s: (s.__name__, s.__module__)):
        tag = struct.__struct_config__.tag
        if (tag or struct.__name__).startswith("_"):
            continue  # the base of a family of messages, or a request that is never sent
        if any(base.__name__ == "Request" for base in struct.__mro__[1:]):
            yield f"request {struct.__name__}", struct
        elif tag is not None:
            yield f"tag {tag}", struct
        elif struct.__struct_fields__:
            yield "untagged", struct


def shape_breaks(released, present):
    """What a process of the release could no longer send, or would no longer receive."""
    yield from (f"has lost {name}" for name in sorted(released.keys() - present.keys()))
    for name, (place, required) in present.items():
        old_place, was_required = released.get(name, (None, False))
        parent = name.rpartition(".")[0]
        if required and not was_required and (not parent or parent in released):
            yield f"now requires {name}"
        if old_place not in (None, place):
            yield f"has moved {name}"


def policy_functions():
    """The constraints, objective terms and priorities that `why` shows and pool files weigh."""
    policy = import_module("maxrm.policy")
    found = set()

    def visit(value):
        if isinstance(value, policy.Policy):
            visit(tuple(vars(value).values()))
        elif isinstance(value, tuple):
            for item in value:
                visit(item)
        elif isinstance(value, dict):
            visit((*value, *value.values()))
        elif inspect.isfunction(value) and value.__annotations__.get("job") is policy.Demand:
            returns = value.__annotations__["return"]
            kind = "priority" if returns is float else "term"
            kind = "constraint" if returns in (policy.BoolArray, policy.BoolArray | None) else kind
            found.add(f"{kind} {value.__name__}")

    for module in modules():
        visit(tuple(value for name, value in vars(module).items() if name.isupper()))
    return sorted(found)


def pickled_names():
    """Where a pickle looks for each public class and function, with its public name."""
    found = {}
    for module in map(import_module, PUBLIC):
        for name in module.__all__:
            value = getattr(module, name)
            if hasattr(value, "__qualname__") and value.__module__.startswith("maxrm."):
                found[f"{value.__module__}:{value.__qualname__}"] = f"{module.__name__}:{name}"
    return dict(sorted(found.items()))


@cache
def source_texts():
    """Each string in the source that is no docstring, whole and split into words and path parts."""
    found = set()
    for path in ROOT.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.JoinedStr):
                parts = (p.value if isinstance(p, ast.Constant) else "{}" for p in node.values)
                text = "".join(parts)
            elif isinstance(node, ast.Constant) and id(node) not in docstrings:
                text = node.value.decode("latin-1") if type(node.value) is bytes else node.value
            else:
                continue
            if isinstance(text, str):
                found |= {text, *text.replace("/", " ").split()}
    return found


def has_text(text):
    is_sentence = " " in text
    return any(text in each for each in source_texts()) if is_sentence else text in source_texts()


def is_program(module):
    """Whether `python -m` of that name does anything."""
    path = ROOT.parent.joinpath(*module.split("."))
    if path.is_dir():
        return (path / "__main__.py").exists()
    file = path.with_suffix(".py")
    return file.exists() and '__name__ == "__main__"' in file.read_text()


def error_names():
    base = import_module("maxrm.client").MaxrmError
    public = import_module("maxrm.client").__all__
    return sorted(kind.__name__ for kind in {base, *subclasses(base)} if kind.__name__ in public)


def record():
    """The text of this version's compatibility.json."""
    unprobed = next(s for _, s in messages() if s.__name__ == "HostFacts")(name="")
    texts = [*STARTED_BY_NAME, *STORED_NAMES, *SENTENCES, unprobed.checkpoint_problem]
    programs = [*STARTED_BY_NAME, *OTHER_PROGRAMS]
    missing = [text for text in texts if not has_text(text)]
    missing += [module for module in programs if not is_program(module)]
    missing += [path for path in RUN_BY_PATH if not (ROOT / path).exists()]
    if missing:
        raise LookupError(f"this version does not have {missing}")
    parts = {
        "programs": programs,
        "run by path": RUN_BY_PATH,
        "entry points": ENTRY_POINTS,
        "texts": texts,
        "errors": error_names(),
        "policy functions": policy_functions(),
        "pickled names": list(pickled_names().items()),
        "messages": [
            [name, struct.__name__, shape(struct)]
            for name, struct in messages()
            if name != "untagged" or struct.__module__.startswith(SENT_FROM)
        ],
    }
    lists = (
        f"{json.dumps(name)}: [\n" + ",\n".join(map(json.dumps, items)) + "\n]"
        for name, items in parts.items()
    )
    return "{\n" + ",\n".join(lists) + "\n}\n"


if __name__ == "__main__":
    sys.stdout.write(record())
