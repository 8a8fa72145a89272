"""Tracks where the copies of each image were, by watching the hosts' disks."""

import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

# After a fault has ended, a host needs this long to start its services and report. It also
# bounds the time from the scheduler's choice of an image to the restored job's first line.
SETTLING_S = 10


class ImageCopies:
    """Times are those of the kernel's wall clock."""

    def __init__(self):
        self.copies = defaultdict(dict)  # by job and image: when each host was first seen with it
        self.deletions = defaultdict(list)  # by host
        self.outages = defaultdict(list)  # by host: from when until when

    def saw(self, image, host, at):
        job = image.partition("-")[0]
        self.copies[job].setdefault(image, {}).setdefault(host, at)

    def was_away(self, host, start, end):
        outages = self.outages[host]
        if outages and outages[-1][1] >= start:
            start = outages.pop()[0]
        outages.append((start, end + SETTLING_S))

    def had_to_go_back(self, job, saved_at, back_at, at_stake_s):
        """Whether the job had to go back: every copy of its image was deleted or out of reach.

        Its image is the acknowledged one, or a later one that replaced that by getting two copies.
        """
        images = [(min(hosts.values()), hosts) for hosts in self.copies[job].values()]
        images.sort(key=lambda image: image[0])
        acknowledged = [hosts for made_at, hosts in images if made_at <= saved_at][-1:]
        later = [hosts for at, hosts in images if saved_at < at <= back_at and len(hosts) > 1]
        return any(
            all(self._is_lost(host, at, back_at, at_stake_s) for host, at in hosts.items())
            for hosts in acknowledged + later
        )

    def _is_lost(self, host, copied_at, back_at, at_stake_s):
        """A job waits for a host only for as long as the work at stake would take to do again."""
        return any(copied_at - 1 <= at <= back_at + 1 for at in self.deletions[host]) or any(
            start + at_stake_s <= back_at + 1
            and max(start + at_stake_s, back_at - SETTLING_S) <= end
            for start, end in self.outages[host]
        )

    @contextmanager
    def watching(self, hosts, pattern):
        def watch():
            while not done.wait(0.2):
                for host in hosts:
                    with suppress(OSError):  # a folder has just been deleted
                        for image in host.disk.glob(pattern):
                            self.saw(image.name, host.name, time.time())

        done = threading.Event()
        thread = threading.Thread(target=watch)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
