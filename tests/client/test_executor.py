import concurrent.futures
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import cloudpickle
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


def test_map_keeps_the_order_and_gives_each_chunk_to_one_worker(executor):
    def work(a, b):
        return a * b, os.environ["MAXRM_JOB_ID"]

    results = list(executor.map(work, range(7), range(100), chunksize=3, timeout=60))
    assert [product for product, _ in results] == [n * n for n in range(7)]
    assert [len({id for _, id in results[at : at + 3]}) for at in (0, 3, 6)] == [1, 1, 1]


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


def where():
    return os.environ["MAXRM_JOB_ID"], os.getpid()


@pytest.fixture
def by_value():
    """The workers cannot import this module, so its functions must travel."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def test_many_calls_share_a_few_workers_which_end_with_the_executor(module_embedded, by_value):
    with maxrm.Executor(2) as executor:
        futures = [executor.submit(where) for _ in range(200)]
        places = [future.result(60) for future in futures]
    assert len(set(places)) <= 2
    assert [future.job_id for future in futures] == [id for id, _ in places]
    with Client() as client:
        assert {job.state for job in client.jobs(*{id for id, _ in places})} == {"completed"}
        assert client.jobs() == []


def test_an_idle_worker_leaves_and_the_next_call_gets_a_new_one(executor, by_value):
    first, _ = executor.submit(where).result(60)
    with Client() as client:
        assert client.wait(first, timeout_s=60)[0].state == "completed"
    assert executor.submit(where).result(60)[0] != first


def test_a_job_whose_id_was_asked_for_ends_with_its_call_and_tells_how(module_embedded, by_value):
    with maxrm.Executor(1) as executor, Client() as client:
        executor.submit(time.sleep, 0.5)
        futures = [executor.submit(where), executor.submit(divmod, 1, 0), executor.submit(where)]
        ids = [future.job_id for future in futures[:2]]
        assert futures[0].result(60)[0] == ids[0]
        assert isinstance(futures[1].exception(60), ZeroDivisionError)
        assert [job.state for job in client.jobs(*ids)] == ["completed", "failed"]
        assert futures[2].result(60)[0] not in ids


def test_cancelling_a_running_call_spares_those_that_wait_for_its_worker(module_embedded):
    with maxrm.Executor(1) as executor, Client() as client:
        running, dropped = executor.submit(time.sleep, 600), executor.submit(abs, -1)
        waiting = executor.submit(abs, -2)
        eventually(running.running)
        assert (dropped.cancel(), running.cancel()) == (True, True)
        assert waiting.result(60) == 2
        assert {client.job(each.job_id).state for each in (running, dropped)} == {"cancelled"}


def test_each_call_has_its_own_output_and_starts_in_the_jobs_folder(module_embedded, capsys):
    def wander(text):
        folder = os.getcwd()
        os.chdir("/")
        ctypes.CDLL(None).printf(text)
        return folder

    with maxrm.Executor(1) as executor:
        for text in ("one", "two"):
            assert executor.submit(wander, text.encode()).result(60) == str(module_embedded.folder)
            assert capsys.readouterr().out == text


def test_a_call_that_crashes_has_its_last_words_in_the_error(executor):
    def crash():
        os.write(2, b"out of luck")
        os._exit(7)

    with pytest.raises(JobFailed, match="exit status 7\nout of luck"):
        executor.submit(crash).result(60)


def test_a_call_fails_for_a_time_limit_only_in_a_fresh_worker(module_embedded):
    def hang_in_a_used_worker():
        time.sleep(600 * hasattr(sys, "is_used"))
        return "in time"

    with maxrm.Executor(1, time_limit_s=8) as executor:
        executor.submit(lambda: setattr(sys, "is_used", True))
        assert executor.submit(hang_in_a_used_worker).result(120) == "in time"
    with maxrm.Executor(time_limit_s=1) as executor, pytest.raises(JobFailed, match="time limit"):
        executor.submit(time.sleep, 600).result(60)


def test_retries_make_a_call_again_until_it_raises_no_more(module_embedded):
    def fail_at_first():
        os.mkdir("second" if os.path.exists("first") else "first")
        return os.listdir("second")

    with maxrm.Executor(retries=1) as executor:
        assert executor.submit(fail_at_first).result(60) == []


def test_a_named_log_gets_the_output(module_embedded, capsys):
    with maxrm.Executor(output="said") as executor:
        executor.submit(print, "hello")
    assert (module_embedded.folder / "said").read_text() == "hello\n"
    assert capsys.readouterr().out == ""


def test_a_job_that_may_go_to_a_cluster_gets_its_call_in_a_file(module_embedded, capsys):
    folder = module_embedded.folder
    with maxrm.Executor(overflow=True) as executor:
        assert executor.submit(lambda: print("hi") or 5).result(60) == 5
        assert isinstance(executor.submit(divmod, 1, 0).exception(60), ZeroDivisionError)
    assert (capsys.readouterr().out, list(folder.glob(".maxrm-calls-*"))) == ("hi\n", [])


def test_a_result_outlasts_a_program_that_sleeps_for_longer_than_its_worker_waits(module_embedded):
    source = """
import maxrm, os, time
def work():
    while not os.path.exists("go"):
        time.sleep(0.05)
    with open("runs", "a") as runs:
        runs.write("x")
    return "kept" * 1_000_000
future = maxrm.Executor(env={"MAXRM_WORKER_PATIENCE_S": "3"}).submit(work)
while not future.running():
    time.sleep(0.01)
print(future.job_id, flush=True)
print(future.result() == "kept" * 1_000_000)
"""
    with module_embedded.spawn(sys.executable, "-c", source, stdout=subprocess.PIPE) as process:
        id = process.stdout.readline().decode().strip()
        process.send_signal(signal.SIGSTOP)
        try:
            (module_embedded.folder / "go").touch()
            module_embedded.job_in(id, "completed")
        finally:
            process.send_signal(signal.SIGCONT)
        assert process.stdout.read() == b"True\n"
    assert (module_embedded.folder / "runs").read_text() == "x"
    assert list(module_embedded.folder.glob(".maxrm-calls-*")) == []


def test_workers_take_turns_when_there_are_more_than_may_be_connected(module_embedded, monkeypatch):
    def meet(name):
        os.mkdir(f"met-{name}")
        while not all(os.path.exists(f"met-{each}") for each in "ab"):
            time.sleep(0.05)
        return name

    monkeypatch.setattr("maxrm.client.calls.workers._MOST_LINKS", 1)
    with maxrm.Executor() as executor:
        assert list(executor.map(meet, "ab", timeout=60)) == ["a", "b"]
