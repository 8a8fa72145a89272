import concurrent.futures
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import maxrm
from maxrm.client import Client, JobFailed, Refused
from tests.rig import eventually


@pytest.fixture
def executor(module_embedded):
    with maxrm.Executor() as executor:
        yield executor
    assert list(module_embedded.folder.glob(".maxrm-calls-*")) == []


def test_a_closure_runs_as_a_job_and_returns_its_result(executor, capsys):
    offset = 40

    def add(a, b):
        print("adding")
        return a + b + offset, os.environ["MAXRM_JOB_ID"]

    future = executor.submit(add, 1, b=1)
    assert isinstance(executor, concurrent.futures.Executor)
    assert future.result(60) == (42, future.job_id)
    assert capsys.readouterr().out == "adding\n"


def test_big_arguments_and_results_pass(executor):
    data = os.urandom(5 << 20)
    assert executor.submit(bytes.upper, data).result(60) == data.upper()


def test_an_exception_comes_with_its_remote_traceback(executor):
    def deep_inside():
        raise KeyError("gone")

    error = executor.submit(deep_inside).exception(60)
    assert (type(error), error.args) == (KeyError, ("gone",))
    assert "in deep_inside" in str(error.__cause__)


def test_what_cannot_be_pickled_is_an_error_and_no_hang(executor):
    class Awkward(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def fail():
        raise Awkward(1, 2)

    with pytest.raises(TypeError, match="pickle"):
        executor.submit(print, threading.Lock())
    assert "pickle" in str(executor.submit(lambda: threading.Lock()).exception(60))
    assert "1 and 2" in str(executor.submit(fail).exception(60))


def test_a_job_that_dies_fails_its_future_alone(executor):
    killed = executor.submit(signal.raise_signal, signal.SIGKILL)
    assert executor.submit(abs, -1).result(60) == 1
    with pytest.raises(JobFailed) as caught:
        killed.result(60)
    assert caught.value.job.signal == 9


def test_map_keeps_the_order_and_makes_a_job_of_each_chunk(executor):
    def work(a, b):
        return a * b, os.environ["MAXRM_JOB_ID"]

    results = list(executor.map(work, range(7), range(100), chunksize=3, timeout=60))
    assert [product for product, _ in results] == [n * n for n in range(7)]
    assert len({id for _, id in results}) == 3


def test_cancelling_a_future_ends_its_job_and_the_reverse(executor):
    first = executor.submit(time.sleep, 600)
    eventually(first.running)
    second = executor.submit(time.sleep, 600)
    with Client() as client:
        assert first.cancel()
        client.cancel(second.job_id)
        assert not concurrent.futures.wait([first, second], 60).not_done
        assert (first.cancelled(), second.cancelled()) == (True, True)
        assert client.job(first.job_id).state == "cancelled"


def test_job_fields_apply_to_every_call(module_embedded):
    with maxrm.Executor(cpus=9999) as executor, pytest.raises(Refused):
        executor.submit(abs, 1)
    executor = maxrm.Executor(hold=True)
    future = executor.submit(abs, 1)
    executor.shutdown(cancel_futures=True)
    assert future.cancelled()
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(abs, 1)


def test_a_script_uses_its_own_functions_and_the_modules_beside_it(module_embedded):
    folder = module_embedded.folder / "code"
    folder.mkdir()
    (folder / "near.py").write_text("def twice(n): return 2 * n\n")
    (folder / "main.py").write_text(
        "import maxrm, near\ndef work(n): return near.twice(n) + 1\n"
        "print(list(maxrm.Executor().map(work, [1, 2])))\n"
    )
    assert module_embedded.run(sys.executable, "code/main.py").stdout == "[3, 5]\n"
    assert list(module_embedded.folder.glob(".maxrm-calls-*")) == []


def test_ctrl_c_cancels_the_jobs_of_a_with_block(module_embedded):
    source = (
        "import maxrm, signal, time\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "with maxrm.Executor(name='patient') as executor:\n"
        "    print(executor.submit(time.sleep, 600).job_id, flush=True)\n"
    )
    with module_embedded.spawn(sys.executable, "-c", source, stdout=subprocess.PIPE) as process:
        id = process.stdout.readline().decode().strip()
        assert module_embedded.job_in(id, "running")["name"] == "patient"
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    module_embedded.job_in(id, "cancelled")


def test_max_workers_keeps_later_calls_waiting_in_order_even_past_a_cancelled_one(module_embedded):
    gate = module_embedded.folder / "gate"

    def wait_for_gate():
        while not gate.exists():
            time.sleep(0.05)
        return time.time()

    with maxrm.Executor(1) as executor, Client() as client:
        futures = [executor.submit(wait_for_gate) for _ in range(4)]
        try:
            eventually(futures[0].running)
            assert [client.job(future.job_id).state for future in futures[1:]] == ["held"] * 3
            assert futures[1].cancel()
        finally:
            gate.touch()
        ends = [futures[index].result(60) for index in (0, 2, 3)]
    assert ends == sorted(ends)


def test_an_unknown_keyword_gets_the_field_that_was_meant(module_embedded):
    with pytest.raises(ValueError, match="did you mean memory_mib"):
        maxrm.Executor(memory="4G")
