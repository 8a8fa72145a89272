"""Moves between three generations of CPU. ws1 has the middle one."""

import pytest

from tests.vms.jobs import history, python_job
from tests.vms.machines import NEW, OLD

INTACT = "ready\ndamaged 0, handled 1"
SCIENCE = python_job("""
import hashlib, numpy
def result():
    a = numpy.arange(90_000.0).reshape(300, 300) % 7
    return (a @ a).sum(), numpy.sort(a).sum(), hashlib.sha256(a.tobytes()).hexdigest()
before = result()
ready()
print(result() == before)
""")


@pytest.fixture
def registers(lab):
    return lab.compile("registers", "-Wl,-z,lazy")


def test_a_job_moves_to_a_newer_cpu_and_is_told_why_it_cannot_return(lab, registers):
    lab.fit_cpu(OLD)
    job = lab.start_job("ws2", "--", registers, 8192)
    lab.maxrm("migrate", job)
    refusal = lab.maxrm("migrate", job, check=False).stderr
    assert "the CPU of ws2 lacks abm, avx, avx2" in refusal
    assert "--cpu-baseline x86-64-v2" in refusal
    assert history(lab.let_go(job)) == [("ws2", "migrated"), ("ws1", "completed")]
    assert lab.output(job) == INTACT


def test_with_a_baseline_numpy_and_openssl_go_on_with_an_older_cpu(lab):
    lab.fit_cpu(OLD)
    job = lab.start_job("ws1", "--cpu-baseline", "v2", *SCIENCE)
    lab.maxrm("migrate", job)
    assert history(lab.let_go(job)) == [("ws1", "migrated"), ("ws2", "completed")]
    assert lab.output(job) == "ready\nTrue"


def test_a_job_that_goes_beyond_its_baseline_returns_to_its_image_on_a_fit_host(lab, registers):
    lab.fit_cpu(OLD)
    job = lab.start_job("ws1", "--cpu-baseline", "v2", "--", registers, 8192, "avx2")
    lab.maxrm("migrate", job)
    ended = lab.let_go(job)
    assert history(ended) == [("ws1", "migrated"), ("ws2", "evicted"), ("ws1", "completed")]
    assert "beyond its CPU baseline" in ended["attempts"][1]["detail"]
    assert ended["attempts"][2]["restored"]
    assert lab.output(job) == INTACT


def test_lazy_binding_and_signal_stacks_survive_a_move_to_more_registers(lab, registers):
    lab.fit_cpu(NEW)
    job = lab.start_job("ws1", "--", registers, 8192)
    lab.maxrm("migrate", job)
    assert history(lab.let_go(job)) == [("ws1", "migrated"), ("ws2", "completed")]
    assert lab.output(job) == INTACT


def test_a_signal_stack_that_more_registers_would_overflow_keeps_its_job_away(lab, registers):
    lab.fit_cpu(NEW)
    job = lab.start_job("ws1", "--", registers, 2048)
    assert lab.maxrm("migrate", job, check=False).returncode == 1
    assert "than the job's signal stack can hold" in lab.maxrm("migrate", job, check=False).stderr
    assert history(lab.let_go(job)) == [("ws1", "completed")]
    assert lab.output(job) == INTACT


def test_with_the_middle_baseline_a_job_leaves_the_newest_cpu(lab):
    lab.fit_cpu(NEW)
    job = lab.start_job("ws2", "--cpu-baseline", "v3", *SCIENCE)
    lab.maxrm("migrate", job)
    assert history(lab.let_go(job)) == [("ws2", "migrated"), ("ws1", "completed")]
    assert lab.output(job) == "ready\nTrue"
