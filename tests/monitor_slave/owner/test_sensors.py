from maxrm.monitor_slave.metrics.slow_readings import SlowReadings
from maxrm.monitor_slave.owner.presence import ABSENT, OwnerFinding
from maxrm.monitor_slave.owner.sensors import OwnerEvidence, judge

WEAKEST_FIRST = [
    ("unwatched_desktops", OwnerFinding("absent", "", "locked"), "absent", "", "locked"),
    ("failed_probe", "it hangs", "unknown", "unknown", "it hangs"),
    ("busy_device", "GPU", "present", "owner", "uses the GPU"),
    ("slow_readings", SlowReadings(on_battery=True), "present", "owner", "on battery"),
    ("recent_input", "input on tty1", "present", "owner", "input on tty1"),
    ("memory_shortage", "no memory", "present", "memory", "no memory"),
    ("claim", "claimed by olga", "claimed", "claim", "claimed by olga"),
    ("opt_out_path", "/etc/off", "claimed", "claim", "opted out with /etc/off"),
]


def test_each_sign_of_the_owner_outranks_the_weaker_ones():
    evidence = OwnerEvidence()
    assert judge(evidence) == ABSENT
    for field, value, state, cause, words in WEAKEST_FIRST:
        evidence = evidence._replace(**{field: value})
        finding = judge(evidence)
        assert (finding.state, finding.cause) == (state, cause) and words in finding.reason
