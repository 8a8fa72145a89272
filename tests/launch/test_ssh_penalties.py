import pytest

from maxrm.launch.ssh import penalties
from maxrm.launch.ssh.penalties import ServerPenalty


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(penalties, "time", Clock())
    return penalties.time


@pytest.mark.parametrize("release", ["9.8p1", "10.0p2 Debian-7"])
def test_many_refusals_leave_room_for_one_more_below_the_servers_limit(clock, release):
    penalty, ends_at = ServerPenalty(), 0
    for user in range(20):
        assert not penalty.try_login(str(user), f"SSH-2.0-OpenSSH_{release}", lambda: False)
        ends_at = max(ends_at, clock.now) + 5
        assert ends_at - clock.now + 5 < 15


def test_a_refused_user_yields_until_the_penalty_has_run_out(clock):
    penalty, version = ServerPenalty(), "SSH-2.0-OpenSSH_9.9"
    penalty.try_login("ann", version, lambda: False)
    assert penalty.bars("ann") and not penalty.bars("ben")
    clock.sleep(5)
    assert not penalty.bars("ann")
    assert penalty.try_login("ann", version, lambda: True)
    penalty.try_login("ben", version, lambda: False)
    assert not penalty.bars("ann")


@pytest.mark.parametrize("version", ["SSH-2.0-OpenSSH_9.2p1", "SSH-2.0-dropbear_2022.83"])
def test_nobody_waits_for_a_server_that_has_no_penalties(clock, version):
    penalty = ServerPenalty()
    for _ in range(5):
        penalty.try_login("ann", version, lambda: False)
    assert clock.now == Clock.now and not penalty.bars("ann")
