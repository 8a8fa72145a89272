"""What an owner is told of how fast a guest gave way."""

import os
from unittest.mock import Mock

import pytest

from maxrm.monitor_slave.guest_history import GuestHistory
from maxrm.monitor_slave.guests import GuestTable
from maxrm.monitor_slave.owner.presence import ABSENT, OwnerFinding
from maxrm.wire.messages.owner import RegisterGuest

PRESENT = OwnerFinding("present", "owner")
CLAIMED = OwnerFinding("claimed", "claim")
FROZEN = "the guest reports that it has frozen"


@pytest.mark.parametrize(
    ("each_second", "freeze_s"),
    [
        ([ABSENT, PRESENT, FROZEN], 1),
        ([ABSENT, CLAIMED, FROZEN], 1),
        ([ABSENT, PRESENT, CLAIMED, FROZEN], 2),
        ([ABSENT, PRESENT, FROZEN, CLAIMED, FROZEN], 1),
        ([ABSENT, PRESENT, ABSENT, PRESENT, FROZEN], 1),
        ([ABSENT, PRESENT, ABSENT, FROZEN], None),
        ([PRESENT, CLAIMED, FROZEN], None),
    ],
)
def test_the_time_counts_from_when_a_running_guest_was_first_told_to_stop(
    tmp_path, each_second, freeze_s
):
    table, link = GuestTable(GuestHistory(str(tmp_path))), Mock(pid=2, uid=os.getuid())
    table.add(link, RegisterGuest("1"), 0.0)
    for now, event in enumerate(each_second):
        if event is FROZEN:
            table.mark_frozen(link, now)
        else:
            table.send_verdicts(event, None, None, now)
    table.remove(link, 60.0)
    assert [each.freeze_s for each in table.history.newest_first()] == [freeze_s]
