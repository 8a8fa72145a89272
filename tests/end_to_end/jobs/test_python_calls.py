"""An Executor and joblib on a pool of several hosts."""

import sys

import pytest

from tests.migrate.scenarios import await_free
from tests.rig import Pool, eventually
from tests.rig.commands import PIPES, finish

GATED = """
import maxrm, os, socket, time
def work():
    with open("starts", "a") as starts:
        print(os.environ["MAXRM_JOB_ID"], file=starts)
    print("before")
    while not os.path.exists("gate"):
        time.sleep(0.02)
    return socket.gethostname()
with maxrm.Executor(1, tags=["desk"]) as executor:
    executor.submit(exec, "import sys; sys.warm = 'warm'")
    futures = [executor.submit(work), executor.submit(eval, "__import__('sys').warm")]
    print(futures[0].result(), futures[1].exception() or futures[1].result())
"""
GRID_SEARCH = """
import joblib, maxrm.joblib, socket
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
def search(n_jobs):
    def score(model, x, y):
        return {"right": model.score(x, y), "host": int(socket.gethostname()[2:])}
    grid = {"C": [0.1, 1, 10], "gamma": [1e-4, 1e-3]}
    found = GridSearchCV(SVC(), grid, scoring=score, refit="right", cv=3, n_jobs=n_jobs)
    results = found.fit(*load_digits(return_X_y=True)).cv_results_
    hosts = {int(host) for n in range(3) for host in results[f"split{n}_test_host"]}
    return list(results["mean_test_right"]), hosts
with joblib.parallel_config("maxrm", tags=["desk"]):
    scores, hosts = search(-1)
    try:
        joblib.Parallel()(joblib.delayed(divmod)(1, n) for n in range(-20, 20))
    except ZeroDivisionError:
        print("raised")
print(scores == search(1)[0], sorted(hosts))
"""


@pytest.fixture(scope="module")
def lab(make_module_rig):
    desk = {"tags": "desk", "cpus": 1, "dedicated": "true"}
    rig = make_module_rig("ws1", "ws2", "ws3")
    return Pool(rig, hosts={"ws1": {}, "ws2": desk, "ws3": desk}).up()


@pytest.fixture
def pool(lab):
    await_free(lab, "ws2", "ws3")
    lab.sh("rm -f starts gate")
    yield lab
    eventually(lambda: lab.json("jobs") == [], "the workers to leave")


def begin_gated(pool):
    program = pool.spawn(sys.executable, "-c", GATED, text=True, **PIPES)
    (id,) = eventually(lambda: pool.sh("cat starts").split(), "the call to start")
    return program, id


def test_a_call_and_its_warm_worker_survive_a_checkpoint_and_a_move(pool):
    program, id = begin_gated(pool)
    pool.maxrm("checkpoint", id)
    pool.maxrm("migrate", id)
    left, went_on = pool.job(id)["attempts"]
    pool.sh("touch gate")
    assert finish(program).stdout == f"before\n{went_on['host']} warm\n"
    assert (left["outcome"], went_on["remarks"], pool.sh("cat starts")) == ("migrated", [], id)


def test_a_call_is_made_again_if_its_worker_starts_afresh(pool):
    program, id = begin_gated(pool)
    pool.python(f"import maxrm.client; maxrm.client.Client().requeue('{id}')")
    eventually(lambda: pool.sh("cat starts").split() == [id, id], "the call to start again")
    pool.sh("touch gate")
    assert "no attribute 'warm'" in finish(program).stdout


def test_a_call_survives_a_restart_of_the_scheduler_and_its_launcher(pool):
    program, id = begin_gated(pool)
    for service in ("maxrm.launch", "maxrm.scheduler"):
        pool.rig["ws1"].kill(service)
    pool.sh("touch gate")
    assert finish(program).stdout.endswith(" warm\n")
    assert pool.sh("cat starts") == id


def test_calls_need_no_folder_that_the_hosts_share(pool):
    source = """
import maxrm, os
with maxrm.Executor(tags=["desk"]) as executor:
    print(*set(executor.map(lambda data: (len(data), os.getcwd()), [bytes(3 << 20)] * 6)))
"""
    pool.sh("mkdir /var/tmp/only-here")
    done = pool.run(sys.executable, "-c", source, cwd="/var/tmp/only-here")
    assert done.stdout == f"({3 << 20}, '/home/pool')\n"
    assert done.stderr.count("so calls run in /home/pool") == 1


def test_a_grid_search_spreads_over_the_pool_and_scores_as_on_one_machine(pool):
    assert pool.python(GRID_SEARCH, timeout=150) == "raised\nTrue [2, 3]"
