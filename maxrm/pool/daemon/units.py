"""The text of the systemd units that start a host's node daemon at boot."""

from collections.abc import Sequence


def unit_name(pool_id: str) -> str:
    return f"maxrm-{pool_id}.service"


def user_unit(pool_id: str, command: Sequence[str], host: str, folder: str) -> str:
    """A unit for the account's own systemd. It names its host, since homes may be shared."""
    return _unit(pool_id, command, folder, [f"ConditionHost={host}"], [], "default.target")


def system_unit(pool_id: str, command: Sequence[str], account: str, folder: str) -> str:
    """A unit for root to install on every host. It delegates a cgroup to the pool's account."""
    order = [
        "Wants=network-online.target",
        "After=network-online.target remote-fs.target nss-user-lookup.target",
    ]
    service = [f"User={account}", "Delegate=yes"]
    return _unit(pool_id, command, folder, order, service, "multi-user.target")


def _unit(
    pool_id: str,
    command: Sequence[str],
    folder: str,
    unit: list[str],
    service: list[str],
    target: str,
) -> str:
    lines = [
        "[Unit]",
        f"Description=maxrm pool {pool_id}",
        f"ConditionPathExists={folder.replace('%', '%%')}/keeper.plan",
        *unit,
        "",
        "[Service]",
        f"ExecStart={' '.join(map(_word, command))}",
        "ExecReload=/bin/kill -HUP $MAINPID",
        "Restart=on-failure",
        "RestartSec=5",
        "# The node daemon ends its services itself, and jobs outlive a restart of them.",
        "KillMode=process",
        "OOMPolicy=continue",
        *service,
        "",
        "[Install]",
        f"WantedBy={target}",
    ]
    return "\n".join(lines) + "\n"


def _word(word: str) -> str:
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("$", "$$")):
        word = word.replace(plain, escaped)
    return f'"{word}"' if any(char in word for char in " '\\;") else word
