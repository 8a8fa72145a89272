import contextlib
import os
import signal
from importlib import import_module
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings

from maxrm.system.threads import keep_to_one_thread
from tests.rig import Embedded, Pool, Rig, why_no_rig

# OpenSSH's usual key exchange takes most of a login's time. Hosts that are added later keep it.
QUICK_LOGINS = "KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org"
LONG = (
    "tests/monitor_master/test_replay.py",
    "tests/end_to_end/",
    "tests/pool/",
    "tests/simulate/",
    "tests/faults/",
    "tests/gui/",
)

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("long", deadline=None, max_examples=5000)
settings.load_profile("quick")

# Idle BLAS threads would spin beside the other workers. Jobs must not inherit the variable.
with mock.patch.dict(os.environ):
    keep_to_one_thread()
    import_module("scipy.linalg.blas")

# Under nohup or `&` these are ignored, and the programs that tests start would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    """The long files go first, so that no worker is left alone with one at the end."""

    def turn(item):
        return next((n for n, start in enumerate(LONG) if item.nodeid.startswith(start)), len(LONG))

    items.sort(key=turn)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for place in (*Rig.open, *Embedded.open):
            with contextlib.suppress(OSError):
                report.sections.extend(place.logs().items())
    return report


@pytest.fixture(scope="session")
def require():
    """`require(condition, reason)` skips a test that this machine cannot run, but never in CI."""

    def check(condition, reason):
        if not condition:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)

    return check


def _rigs(require):
    require(why_no_rig() is None, why_no_rig())
    with contextlib.ExitStack() as stack:
        yield lambda *names, sshd=(), **options: stack.enter_context(
            Rig(*names, sshd=(QUICK_LOGINS, *sshd), **options)
        )


@pytest.fixture
def make_rig(require):
    """`make_rig("ws1", "ws2", **host_options)` boots hosts that last for one test."""
    yield from _rigs(require)


@pytest.fixture(scope="module")
def make_module_rig(require):
    """As `make_rig`, for a whole file of tests."""
    yield from _rigs(require)


@pytest.fixture
def embedded():
    """A new account for one test. This process has its variables and folder too."""
    with Embedded() as account, account.current():
        yield account


@pytest.fixture(scope="module")
def module_embedded():
    """As `embedded`, for a whole file of tests."""
    with Embedded() as account, account.current():
        yield account


@pytest.fixture(scope="module")
def pool(make_module_rig):
    """A running pool of ws1 (the scheduler), ws2 and ws3, for a whole file of tests."""
    return Pool(make_module_rig("ws1", "ws2", "ws3")).up()
