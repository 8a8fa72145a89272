"""Waiting for something without sleeping a fixed time."""

import time


def eventually(probe, what=None, *, timeout=60.0, interval=0.05, ignoring=()):
    """Calls `probe` until it returns something true, and returns that.

    An AssertionError or one of `ignoring` counts as "not yet". The pause grows with the time
    waited and with the probe's own, so one that starts a process does not starve what it awaits.
    """
    start = time.monotonic()
    while True:
        asked = time.monotonic()
        try:
            last = probe()
            if last:
                return last
        except (AssertionError, *ignoring) as error:
            last = error
        waited = time.monotonic() - start
        if waited > timeout:
            what = what or getattr(probe, "__qualname__", probe)
            raise AssertionError(f"waited {timeout:g} s for {what}; the last answer was {last!r}")
        probe_s = time.monotonic() - asked
        time.sleep(max(interval, min(0.5, waited / 10), min(1.0, 2 * probe_s)))
