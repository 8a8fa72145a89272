from msgspec.structs import replace

from maxrm.model.spec import Interactive
from tests.scheduler.core.world import World

DETACHED = Interactive(detached=True)


def report(world, job, **fields):
    runner, key = world.holder(job)
    runner.report(replace(runner.status(runner.live[key]), **fields))
    world.flow()


def test_an_idle_one_lends_its_cpus_to_others_and_takes_them_back():
    world = World({"a": {}})
    job = world.submit(interactive=DETACHED, cpus=2)
    batch = world.submit()
    assert world.job(batch).phase == "queued"
    report(world, job, presence="idle")
    assert world.job(batch).phase == "running"
    report(world, job, presence="attached")
    assert world.core.hosts.by_name["a"].cpus_in_use == 3
    world.finish(job)
    assert world.core.hosts.by_name["a"].cpus_in_use == 1


def test_a_job_that_was_detached_later_may_queue_under_the_next_master_too():
    world = World({"a": {}})
    job = world.submit(interactive=Interactive(pty=True), movable=True)
    report(world, job, presence="detached")
    world.take_over()
    world.wait(5)
    world.sample("a", owner="claimed")
    runner, key = world.holder(job)
    runner.dump(runner.live[key])
    world.finish(job, exit_code=None, outcome="checkpointed")
    assert world.job(job).phase == "queued"
    world.owner("a", False)
    world.wait(5)
    assert world.starts[-1] == (job, "a", True)
    assert world.processes(job)[0].launch.interactive.detached


def test_one_that_could_not_be_saved_never_starts_again():
    world = World()
    job = world.submit(interactive=DETACHED)
    world.save_periodically(job)
    world.finish(job, exit_code=None, outcome="evicted")
    assert (world.job(job).phase, len(world.starts)) == ("failed", 1)
