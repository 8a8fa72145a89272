"""The submitter's side of staging: spooling a job's inputs, and fetching its results."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial

from msgspec.structs import replace

from maxrm.client.jobs.launcher_channel import ChannelLost, LauncherChannel
from maxrm.model.errors import InvalidInput, MaxrmError, Refused, Unavailable
from maxrm.model.jobs import JobInfo
from maxrm.model.spec import JobSpec
from maxrm.model.staging import Fetched
from maxrm.model.status import PoolStatus
from maxrm.model.tasks import expansion
from maxrm.staging import job_paths, names, trees
from maxrm.staging.transfer import ask_for, get_tree, put_tree
from maxrm.wire.channels.blocking import BlockingChannel, ChannelBroken
from maxrm.wire.messages.link import Spool
from maxrm.wire.messages.staging import DropTrees, Tree, TreeEntry
from maxrm.wire.messages.streams import Stored
from maxrm.wire.rpc.client import RpcClient
from maxrm.wire.rpc.requests import GetStatus

SHARED_BYTES = 64 * 1024 * 1024


def spool(connection: RpcClient, spec: JobSpec) -> JobSpec:
    """Copy the job's inputs to the scheduler hosts, and return the job with its `spool` set."""
    if spec.cluster:
        raise InvalidInput("files cannot be staged to a cluster; copy them there", "stage_in")
    tree = list_inputs(spec)
    connection.call(GetStatus(), PoolStatus)  # finds the master
    id = os.urandom(12).hex()
    sources = {entry.content: entry.path for entry in tree.entries if entry.kind == "file"}
    errors: list[MaxrmError] = []
    with closing(SpoolClient(connection)) as spools:
        for host in spools.hosts:
            try:
                put_tree(spools.channel_to(host), names.inputs(id), tree, sources.__getitem__)
            except MaxrmError as error:
                errors.append(error)
    if len(errors) == len(spools.hosts):
        kind = Unavailable if isinstance(errors[0], ChannelBroken) else Refused
        raise kind(f"cannot spool the job's inputs: {errors[0]}")
    return replace(spec, spool=id)


def list_inputs(spec: JobSpec) -> Tree:
    """What any task of the job needs, by absolute path. Raises InvalidInput."""
    entries: dict[str, TreeEntry] = {}
    rewritten: set[str] = set()
    try:
        for source in _sources(spec, rewritten):
            if source not in entries:
                for path, found in trees.walk(source, follow=True):
                    if path not in entries:
                        entries[path] = trees.describe(path, found, path)
                        trees.require_few(len(entries))
    except OSError as error:
        raise InvalidInput(
            f"cannot stage {error.filename} in: {error.strerror}", "stage_in"
        ) from None
    large = [entry for entry in entries.values() if entry.size >= SHARED_BYTES]
    for entry in set(large) - set(trees.select(large, rewritten)):
        entries[entry.path] = replace(entry, shared=True)
    return Tree(entries=tuple(entries.values()), append=spec.append)


def _sources(spec: JobSpec, rewritten: set[str]) -> Iterator[str]:
    """Yield each path to stage in, and add to `rewritten` each path that is staged out."""
    lines: tuple[str | None, ...] = spec.lines or (None,) * len(spec.tasks)
    for task, line in zip(spec.tasks, lines, strict=True) if spec.tasks else [(None, None)]:
        who = expansion.TaskIdentity(0, task, line, os.environ.get("USER", ""))
        folder = expansion.folder_of(spec, who)
        inward, outward = expansion.staging_of(spec, who)
        for path in (each for each in outward if each != os.devnull):
            rewritten.add(target := job_paths.source_of(path, folder))
            if not trees.is_within(target, folder):
                raise InvalidInput(
                    f"cannot stage {path} out: it is not within the job's folder", "stage_out"
                )
        program = expansion.command_of(spec, who)[0] if spec.script is None else None
        implied = job_paths.implied_inputs(program, expansion.paths_of(spec, who).input)
        taken: dict[str, str] = {}
        for path in (*inward, *(each for each in implied if each != os.devnull)):
            source = job_paths.source_of(path, folder)
            if stat.S_IFMT(os.stat(source).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                raise InvalidInput(f"cannot stage {path} in: it is no file or folder", "stage_in")
            name = job_paths.scratch_name(path, folder, spec.dialect)
            if name != "." and taken.setdefault(name, source) != source:
                raise InvalidInput(
                    f"{taken[name]} and {source} would both be staged in as {name}", "stage_in"
                )
            yield source


class SpoolClient:
    """Channels to the user's spool on each scheduler host, opened as they are needed."""

    def __init__(self, connection: RpcClient) -> None:
        self._connection = connection
        everyone = connection.membership.address.schedulers
        self.hosts = sorted(everyone, key=lambda host: host != connection.master)
        self._channels = ExitStack()
        self._by_host: dict[str, BlockingChannel] = {}
        self._unreachable: dict[str, ChannelBroken] = {}

    def channel_to(self, host: str) -> BlockingChannel:
        if host not in self._by_host:
            try:
                self._by_host[host] = self._open(host)
            except ChannelLost as error:
                if error.reason:
                    raise
                self._by_host[host] = self._open(host)  # an idle runner was just exiting
        return self._by_host[host]

    def results_of(self, job: JobInfo) -> tuple[str, Tree] | None:
        """The results of the latest attempt that left any, and a host that has them."""
        found = []
        for host in self.reachable_hosts():
            try:
                if tree := get_tree(self.channel_to(host), names.results(job.spool or "", job.id)):
                    found.append((host, tree))
            except ChannelBroken as error:
                self._unreachable[host] = error
        if not self.reachable_hosts():
            raise Unavailable(
                f"cannot reach job {job.id}'s results: {self._unreachable[self.hosts[0]]}"
            )
        return max(found, key=lambda each: each[1].attempt, default=None)

    def reachable_hosts(self) -> list[str]:
        return [host for host in self.hosts if host not in self._unreachable]

    def close(self) -> None:
        self._channels.close()

    def _open(self, host: str) -> BlockingChannel:
        channel = self._channels.enter_context(closing(LauncherChannel(self._connection)))
        channel.dial(host, Spool())
        messages = channel.conversation()
        get_tree(messages, names.inputs("none"))
        return messages


def fetch(
    connection: RpcClient, job: str, jobs: list[JobInfo], *, to: str | None = None
) -> Fetched:
    """Bring the results and logs of ended jobs or tasks to their folder, or to another.

    `jobs` are those that the id `job` names. Tasks that have not ended are skipped. What is fetched
    leaves the spool, so fetching again brings nothing.
    """
    staged = [each for each in jobs if each.spool]
    if not staged:
        raise Refused(f"job {job} has nothing for you to fetch: it is not a staged job of yours")
    if not any(each.ended for each in staged):
        raise Refused(f"job {job} has not ended; 'maxrm wait {job}' fetches when it has")
    files: list[str] = []
    missing: list[str] = []
    fetched: list[str] = []
    with closing(SpoolClient(connection)) as spools:
        try:
            for each in staged:
                if each.ended and (found := spools.results_of(each)):
                    host, tree = found
                    files += _write_results(spools.channel_to(host), tree, each, to)
                    missing += tree.missing
                    fetched.append(names.results(each.spool or "", each.id))
        except OSError as error:
            raise Refused(
                f"cannot write {error.filename}: {error.strerror}; the results are kept, so fetch "
                "again, or with --to"
            ) from None
        finally:
            _drop(connection, spools.reachable_hosts() if fetched else [], tuple(fetched))
    return Fetched(tuple(dict.fromkeys(files)), tuple(missing))


def _drop(connection: RpcClient, hosts: list[str], trees: tuple[str, ...]) -> None:
    """Remove the trees over new channels, since an error may have cut a transfer short."""
    with closing(SpoolClient(connection)) as spools:
        for host in hosts:
            with suppress(MaxrmError):
                spools.channel_to(host).send(DropTrees(trees))
                spools.channel_to(host).receive(Stored)


def _renamed(path: str, renames: dict[str, str]) -> str | None:
    """Where a result goes, if it or a folder above it has another name."""
    for name, place in renames.items():
        if (name := os.path.normpath(name)) == path and not place.endswith("/"):
            return place
        if name == path or path.startswith(f"{name}/"):
            rest = os.path.basename(path) if name == path else path[len(name) + 1 :]
            return os.path.join(place, rest)
    return None


def _write_results(
    messages: BlockingChannel, tree: Tree, job: JobInfo, to: str | None
) -> list[str]:
    root = os.path.abspath(job.folder if to is None else to)
    files = [entry for entry in tree.entries if entry.kind == "file"]
    contents = ask_for(messages, (entry.content for entry in (*files, *tree.logs)))
    written = []

    def write(entry: TreeEntry, path: str) -> None:
        if job.renames and (place := _renamed(entry.path, job.renames)):
            path = os.path.join(root, place)
            os.makedirs(os.path.dirname(path), exist_ok=True)
        fill = partial(contents.write_next, entry.content, entry.size)
        trees.replace_file(path, entry.mode, entry.mtime_ns, fill)
        written.append(path)

    trees.lay_out(tree.entries, root, write)
    for log in tree.logs:
        path = (job.output if log.path == "stdout" else job.error) or os.devnull
        if to is not None:
            inside = trees.is_within(path, job.folder)
            name = os.path.relpath(path, job.folder) if inside else os.path.basename(path)
            path = os.path.join(root, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        # In place, as a job would write it: it may be a link or a device, or be shared by tasks.
        with open(path, "ab" if tree.append else "wb") as file:
            contents.write_next(log.content, log.size, file)
        written.append(path)
    contents.finish()
    return written
