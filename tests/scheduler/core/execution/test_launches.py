"""What a host is told about a job's CPUs."""

import pytest

from maxrm.formats.pool_file import read_pool_file
from tests.scheduler.core.world import World


@pytest.mark.parametrize(
    ("setting", "flag", "all_cpus"),
    [("true", False, False), ("true", True, True), ("false", False, True)],
)
def test_the_user_or_the_pool_file_may_give_a_job_all_cpus(tmp_path, setting, flag, all_cpus):
    file = tmp_path / "pool.xml"
    file.write_text(f'<pool><host hostname="a"/><jobs confine-cpus="{setting}"/></pool>')
    world = World(confine_cpus=read_pool_file(file).confine_cpus)
    launch = world.processes(world.submit(all_cpus=flag))[0].launch
    assert launch.all_cpus == all_cpus
    assert ("OMPI_MCA_hwloc_base_binding_policy" in launch.defaults) != all_cpus
