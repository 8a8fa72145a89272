from maxrm.runner.supervision.load_meter import LoadMeter


def loads(cpu_shares, memory_mib=100):
    """What is reported after each second of a job that uses these shares of a CPU."""
    meter, cpu_s = LoadMeter(), 0.0
    meter.begin(0.0, 0.0)
    for second, share in enumerate(cpu_shares, 1):
        meter.note(float(second), cpu_s := cpu_s + share, memory_mib)
        yield meter.load


def test_a_change_is_reported_in_full_within_four_seconds_whenever_it_comes():
    for busy_s in range(1, 8):
        after = list(loads([2.0] * busy_s + [0.0] * 4))[-1]
        assert after.cpu_percent == 0


def test_a_steady_job_is_reported_once():
    assert len(set(loads([1.0, 0.98, 1.0, 0.97] * 20))) == 1
