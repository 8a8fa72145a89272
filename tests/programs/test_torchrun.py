"""PyTorch is too large for the usual run, so `scripts/test-programs` runs this."""

import os

import pytest

from tests.programs.lab import INSTALLED
from tests.rig import Pool
from tests.rig.commands import PATH

pytestmark = pytest.mark.skipif(
    "MAXRM_PROGRAMS" not in os.environ, reason="scripts/test-programs runs it"
)

SUM_OF_RANKS = """
import socket, torch, torch.distributed as group
group.init_process_group("gloo")
total = torch.tensor(group.get_rank())
group.all_reduce(total)
print(f"{socket.gethostname()} {total.item()}\\n", end="")
group.destroy_process_group()
"""


def test_plain_torchrun_finds_the_hosts(make_rig):
    pool = Pool(make_rig("ws1", "ws2", "ws3")).up()
    script = pool.rig.write("sum.py", SUM_OF_RANKS)
    path = {"PATH": f"{PATH}:{INSTALLED}/python/bin"}
    job = pool.submit("--nodes", "3", "--", "torchrun", script, env=path)
    ended = pool.maxrm("wait", job, check=False, timeout=150)
    assert ended.returncode == 0, pool.maxrm("logs", job, "--stderr").stdout
    assert sorted(pool.maxrm("logs", job).stdout.splitlines()) == ["ws1 3", "ws2 3", "ws3 3"]
