"""Starts this host's member of the pool's etcd: `python -m maxrm.pool.etcd_member FOLDER`.

This process works out etcd's settings and then becomes etcd. A member that has data just starts.
One without data founds the cluster or joins it. If the others still list it, it has lost its disk
and joins under a new id, since Raft is unsafe with a voter that has forgotten its votes.
"""

import http.client
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from contextlib import closing, suppress

import msgspec

from maxrm.model.errors import MaxrmError, Unavailable
from maxrm.model.pools.deployment import ETCD_CLIENT_PORT, ETCD_PEER_PORT, Deployment
from maxrm.pool.state.state_folders import ETCD_FOLDER
from maxrm.wire import stored
from maxrm.wire.etcd import (
    Etcd,
    EtcdRejected,
    connect,
    endpoints_of,
    get,
    member_url,
    write_tls_files,
)

_SETTINGS = {
    "HEARTBEAT_INTERVAL": "100",
    "ELECTION_TIMEOUT": "500",
    "PRE_VOTE": "true",  # a member that comes back from a partition forces no election
    "STRICT_RECONFIG_CHECK": "false",  # it would refuse to grow from one member to three
    "AUTO_COMPACTION_MODE": "periodic",
    "AUTO_COMPACTION_RETENTION": "1m",
    "SNAPSHOT_COUNT": "5000",
    "CLIENT_CERT_AUTH": "true",
    "PEER_CLIENT_CERT_AUTH": "true",
    "LOGGER": "zap",
    "LOG_LEVEL": "warn",
    "LOG_OUTPUTS": "stderr",
}


class _MemberInfo(msgspec.Struct, rename={"peer_urls": "peerURLs", "client_urls": "clientURLs"}):
    """A member, as another member lists it."""

    id: int
    peer_urls: list[str]
    client_urls: list[str] = []  # empty until it has taken part


def find_program() -> str | None:
    """Where etcd is on this host. A login without a terminal often has a short PATH."""
    usual = [os.path.dirname(sys.executable), os.path.expanduser("~/.local/bin"), "/usr/local/bin"]
    return shutil.which("etcd") or shutil.which("etcd", path=":".join([*usual, os.defpath]))


def setting_to_skip_san_checks(version_output: str) -> str:
    """The setting with which peers may call from another address than their certificate names.

    Its prefix went in etcd 3.6, which refuses to start if both names are set.
    """
    release = tuple(map(int, re.findall(r"\d+", version_output)[:2]))
    return f"ETCD_{'EXPERIMENTAL_' * (release < (3, 6))}PEER_SKIP_CLIENT_SAN_VERIFICATION"


class EtcdMember:
    def __init__(self, deployment: Deployment, folder: str) -> None:
        assert deployment.etcd is not None
        self._deployment, self._access, self._name = deployment, deployment.etcd, deployment.host
        self._data = os.path.join(folder, ETCD_FOLDER)
        self._files = write_tls_files(self._access, folder)
        self._tls = self._files.context()
        port = deployment.address.port + ETCD_PEER_PORT
        self._peers = {name: member_url(at, port) for name, at in self._access.members.items()}

    def settings(self) -> dict[str, str]:
        """etcd's environment. Raises Unavailable while it is not safe to start."""
        port, address = self._deployment.address.port, self._access.members[self._name]
        settings = _SETTINGS | {
            "NAME": self._name,
            "DATA_DIR": self._data,
            "QUOTA_BACKEND_BYTES": str(self._deployment.config.etcd_quota_mib * 1024 * 1024),
            "LISTEN_CLIENT_URLS": member_url("0.0.0.0", port + ETCD_CLIENT_PORT),
            "LISTEN_PEER_URLS": member_url("0.0.0.0", port + ETCD_PEER_PORT),
            "ADVERTISE_CLIENT_URLS": member_url(address, port + ETCD_CLIENT_PORT),
            "INITIAL_ADVERTISE_PEER_URLS": self._peers[self._name],
            "INITIAL_CLUSTER_TOKEN": self._deployment.address.pool_id,
        }
        for name, path in zip(("TRUSTED_CA", "CERT", "KEY"), self._files, strict=True):
            settings[f"{name}_FILE"] = settings[f"PEER_{name}_FILE"] = str(path)
        if platform.machine() == "aarch64":
            settings["UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 asks for this
        state, cluster = self._cluster()
        settings["INITIAL_CLUSTER_STATE"] = state
        settings["INITIAL_CLUSTER"] = ",".join(f"{name}={url}" for name, url in cluster.items())
        return {f"ETCD_{name}": value for name, value in settings.items()}

    def _cluster(self) -> tuple[str, dict[str, str]]:
        known, own = self._ask_the_others(), self._peers[self._name]
        listed = next((member for member in known or () if own in member.peer_urls), None)
        if os.path.isdir(os.path.join(self._data, "member", "wal")):
            if known is None or listed or not self._was_replaced():
                return "existing", self._peers
            shutil.rmtree(self._data)
        founders = self._access.founders
        if known is None:
            # Only the first founder may start a cluster. Otherwise two members that have lost
            # their disks would start an empty one.
            if founders != tuple(self._peers) or self._name != founders[0]:
                raise Unavailable("no other member of etcd answers")
            return "new", self._peers
        if listed and not any(member.client_urls for member in known):
            return "new", self._peers
        if listed is None or listed.client_urls:
            known = self._enrol_again(known)
        names = {url: name for name, url in self._peers.items()}
        return "existing", {names.get(m.peer_urls[0], str(m.id)): m.peer_urls[0] for m in known}

    def _was_replaced(self) -> bool:
        """Whether a majority goes on without this host. One member's list may be out of date."""
        with suppress(Unavailable), closing(self._others()) as etcd:
            etcd.read(get("/"))
            members = etcd.call("cluster/member/list", {})["members"]
            return all(self._peers[self._name] not in member["peerURLs"] for member in members)
        return False

    def _enrol_again(self, known: list[_MemberInfo]) -> list[_MemberInfo]:
        """Remove this host's old member and those of hosts that left, then add this host again."""
        own = self._peers[self._name]
        with closing(self._others()) as etcd:
            for member in known:
                url = member.peer_urls[0]
                if url == own or url not in self._peers.values():
                    with suppress(EtcdRejected):  # it is gone already
                        etcd.call("cluster/member/remove", {"ID": str(member.id)})
            members = etcd.call("cluster/member/add", {"peerURLs": [own]})["members"]
        return [_MemberInfo(int(member["ID"]), member["peerURLs"]) for member in members]

    def _others(self) -> Etcd:
        return Etcd(lambda: endpoints_of(self._deployment)[1:], self._tls)

    def _ask_the_others(self) -> list[_MemberInfo] | None:
        """The peer port lists the members even before there is a quorum."""
        views = []
        for name, url in self._peers.items():
            if name != self._name:
                with (
                    suppress(OSError, http.client.HTTPException, msgspec.DecodeError),
                    closing(connect(url, self._tls, 1.0)) as connection,
                ):
                    connection.request("GET", "/members")
                    listing = connection.getresponse().read()
                    views.append(msgspec.json.decode(listing, type=list[_MemberInfo]))
        return max(views, key=lambda view: sum(len(m.client_urls) for m in view), default=None)


def main(folder: str) -> None:
    logged = ""
    while True:
        deployment: Deployment = stored.load(
            os.path.join(folder, stored.DEPLOYMENT_FILE), Deployment
        )
        assert deployment.etcd is not None
        try:
            settings = EtcdMember(deployment, folder).settings()
            break
        except Unavailable as error:
            if str(error) != logged:
                print(f"waiting: {error}", file=sys.stderr)
            time.sleep(0.5 if logged else 0.1)
            logged = str(error)
    program = shutil.which(deployment.etcd.program) or find_program()
    if program is None:
        sys.exit("etcd is no longer installed on this host; install it again")
    version = subprocess.run([program, "--version"], env=settings, capture_output=True, text=True)
    os.execve(program, [program], settings | {setting_to_skip_san_checks(version.stdout): "true"})


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except MaxrmError as error:
        sys.exit(str(error))
