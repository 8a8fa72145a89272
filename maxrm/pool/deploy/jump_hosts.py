"""Lets schedulers pass the jump hosts that the admin's SSH configuration names."""

from maxrm.model.errors import MaxrmError
from maxrm.pool.agent_protocol import HostChanges
from maxrm.pool.ssh import authorized_keys, remote
from maxrm.pool.ssh.routes import SshRoutes

# A jump host may have no Python. The new line, if any, comes on stdin.
_SCRIPT = (
    'umask 077; mkdir -p "$HOME/.ssh"; f="$HOME/.ssh/authorized_keys"; '
    '[ -e "$f" ] || : >"$f"; f=$(readlink -f "$f") || exit; n="$f.maxrm$$"; '
    '{{ grep -av " {mark}$" "$f"; [ $? -le 1 ] && cat; }} >"$n" && '
    '{{ cmp -s "$n" "$f" || {{ mv "$n" "$f" && echo maxrm-changed; }}; }}; '
    's=$?; rm -f "$n"; exit $s'
)


def line_script(mark: str) -> str:
    """A script that replaces the lines of authorized_keys that end in `mark` with its stdin."""
    return _SCRIPT.format(mark=mark.replace(".", "[.]"))


def set_jump_lines(routes: SshRoutes, pool_id: str, key: str | None) -> dict[str, HostChanges]:
    """Add the line for `key` on every jump host, or with None remove it."""
    resolved, outcomes = routes.resolved(), {}
    # Jump hosts may share a home, so they all get the same line.
    targets = sorted(
        {
            f"[{route.address}]:{route.port}"
            if ":" in route.address
            else f"{route.address}:{route.port}"
            for route in resolved
            if route.via
        }
    )
    line = f"{authorized_keys.jump_line(key, pool_id, targets)}\n" if key else ""
    for jump in (route for route in resolved if route.is_jump):
        try:
            script = line_script(f"maxrm-{pool_id}-jump")
            done = remote.run_script(routes.ssh(jump.name), script, line.encode())
            problem = remote.last_line(done) if done.returncode else ""
        except MaxrmError as error:
            problem = str(error)
        if problem:
            lost = "the hosts behind it take no jobs" if key else "its line is still there"
            warning = f"cannot change {authorized_keys.NAME} ({problem}), so {lost}"
            outcomes[jump.address] = HostChanges(warnings=(warning,))
        elif b"maxrm-changed" in done.stdout:
            change = f"a key that only passes to the pool's hosts, in {authorized_keys.NAME}"
            outcomes[jump.address] = HostChanges(changes=(change,))
    return outcomes
