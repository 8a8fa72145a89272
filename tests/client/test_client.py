"""The Python API against a real pool of this machine."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from maxrm.client import Client, InvalidInput, JobSpec, NotFound, Refused, TimedOut


@pytest.fixture(scope="module")
def client(module_embedded):
    with Client(timeout_s=60) as client:
        yield client


def test_a_big_array_is_listed_whole_and_in_order_while_part_of_it_is_history(client):
    array = client.submit(JobSpec(command=("true",), tasks=tuple(range(5000, 0, -1)), hold=True)).id
    client.cancel(f"{array}.1900-4100")
    listed = client.jobs(array)
    assert [job.id for job in listed] == [f"{array}.{task}" for task in range(1, 5001)]
    assert [job.state for job in listed[1898:1900]] == ["held", "cancelled"]
    assert client.job(array).tasks == {"held": 2799, "cancelled": 2201}
    assert len([job for job in client.jobs() if job.id.startswith(f"{array}.")]) == 2799
    client.cancel(array)
    assert client.job("last.5000").state == "cancelled"


def test_long_commands_come_in_more_pages_and_none_is_missed(client):
    spec = JobSpec(command=("true", "x" * 900_000), tasks=tuple(range(7)), hold=True)
    array = client.submit(spec).id
    assert [job.id for job in client.jobs(array)] == [f"{array}.{task}" for task in range(7)]
    client.cancel(array)


def test_ranges_take_in_ended_and_unfinished_jobs(client):
    first = client.submit(["true"]).id
    client.wait(first)
    second = client.submit(JobSpec(command=("true",), hold=True)).id
    assert [job.id for job in client.jobs(f"{first}-999999")] == [first, second]
    with pytest.raises(TimedOut):
        client.wait(first, second, timeout_s=0.1)
    client.release("last")
    assert [job.state for job in client.wait(first, second)] == ["completed"] * 2


@pytest.mark.parametrize("name", ["999999", "1.999999", "9-2", "x", "", "1" * 40, "\u0661"])
def test_an_unknown_job_is_an_error(client, name):
    with pytest.raises(NotFound):
        client.cancel(name)


def test_errors_keep_their_kind_and_name_their_field(client):
    with pytest.raises(InvalidInput, match="list of words"):
        client.submit("echo hi")
    with pytest.raises(Refused, match="the most is"):
        client.preview(JobSpec(command=("true",), cpus=99_999))
    job = client.submit(JobSpec(command=("true",), hold=True)).id
    with pytest.raises(InvalidInput) as refusal:
        client.edit(job, cpus=0)
    assert refusal.value.field == "cpus"


def test_threads_share_a_client(client):
    def run(status):
        return client.wait(client.submit(["sh", "-c", f"exit {status}"]).id)[0].exit_code

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(run, range(24))) == list(range(24))


def test_a_night_job_starts_within_a_day(client):
    job = client.submit(JobSpec(command=("true",), at_night=True, start_at=time.time() + 60)).id
    assert client.job(job).state == "deferred"
    assert 0 < client.why(job).expected_start_at - time.time() <= 86_400


def test_a_watcher_gets_everything_then_changes_and_everything_again_after_a_restart(
    client, module_embedded
):
    old, stream = client.submit(["true"]).id, client.watch()
    states = {}

    def follow_until(seen):
        deadline = time.monotonic() + 60
        while not seen(changes := next(stream)):
            states.update({job.id: job.state for job in changes.jobs})
            assert time.monotonic() < deadline, states
        return changes

    first = follow_until(lambda changes: changes.reset)
    assert len(first.hosts) == 1
    assert old in [job.id for job in first.jobs]
    new = client.submit(["false"]).id
    follow_until(lambda _: states.get(new) == "failed")
    module_embedded.processes("maxrm.scheduler")[0].kill()
    assert new in [job.id for job in follow_until(lambda changes: changes.reset).jobs]


def test_lists_ranges_and_paths_serve_in_a_spec(client, tmp_path):
    spec = JobSpec(command=["echo", tmp_path], tasks=range(2), folder=tmp_path, output="{task}")
    client.wait(client.submit(spec).id)
    assert (tmp_path / "1").read_text() == f"{tmp_path}\n"


@pytest.mark.parametrize(
    ("field", "value"),
    [("command", "echo hi"), ("command", ["echo", 1]), ("memory_mib", "4G"), ("env", {"A": 1})],
)
def test_a_field_of_the_wrong_type_is_named(client, field, value):
    with pytest.raises(InvalidInput, match=f"job's {field} has the wrong type") as refusal:
        client.submit(JobSpec(**{"command": ("true",), field: value}))
    assert refusal.value.field == field
