from maxrm.model.hosts import HostFacts, HostSample
from maxrm.monitor_master.merge import ReportMerger
from maxrm.wire.messages.monitoring import SILENT_S, HostEntry

FACTS = HostFacts(name="ws1", cpus=4)


def entry(number, owner="absent", *, run=1, age_s=0.0, facts=None):
    return HostEntry("ws1", run, number, age_s, HostSample(owner=owner), facts, None)


def test_a_report_that_two_masters_pass_on_comes_once_and_a_late_one_never():
    merger = ReportMerger()
    assert merger.add(entry(1, facts=FACTS), 0).facts == FACTS
    assert merger.add(entry(2, "present"), 1).sample.owner == "present"
    assert merger.add(entry(1, facts=FACTS), 2) is None
    assert merger.add(entry(2, "present", facts=FACTS), 2) is None


def test_a_restarted_slave_is_believed_over_a_master_that_remembers_its_last_run():
    merger = ReportMerger()
    merger.add(entry(90), 0)
    assert merger.add(entry(1, "present", run=2), 5).sample.owner == "present"
    assert merger.add(entry(90, age_s=6, facts=FACTS), 6) is None


def test_a_host_falls_silent_once_and_comes_back_with_its_next_report():
    merger = ReportMerger()
    merger.add(entry(1), 0)
    assert merger.expire(SILENT_S - 1, "gone") == []
    assert [report.sample for report in merger.expire(SILENT_S + 1, "gone")] == [
        HostSample(reason="gone")
    ]
    assert merger.expire(SILENT_S + 2, "gone") == []
    assert merger.add(entry(1, age_s=20), 20) is None
    assert merger.add(entry(2), 21).sample.owner == "absent"


def test_a_new_follower_learns_the_facts_of_a_lost_host_but_not_that_it_is_free():
    report = ReportMerger().add(entry(1, age_s=60, facts=FACTS), 0)
    assert (report.sample.owner, report.facts) == ("silent", FACTS)


def test_a_sleeping_host_stays_asleep():
    merger = ReportMerger()
    assert merger.add(entry(1, "asleep", age_s=60), 0).sample.owner == "asleep"
    assert merger.expire(3600, "gone") == []
