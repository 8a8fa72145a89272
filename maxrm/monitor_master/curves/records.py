"""Fixed-size parameter records by host name, gathered into arrays to fit many hosts at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Batch = NDArray[np.void]


class HostRecords:
    """One record of type `layout` for each host. A host without one reads as `template`."""

    def __init__(self, layout: np.dtype[Any]) -> None:
        self.layout = layout
        self.template = bytes(layout.itemsize)
        self.by_host: dict[str, bytes] = {}

    def read(self, hosts: Sequence[str]) -> Batch:
        """A writable copy of these hosts' records."""
        joined = bytearray().join([self.by_host.get(host, self.template) for host in hosts])
        return np.frombuffer(joined, self.layout)

    def write(self, hosts: Sequence[str], batch: Batch) -> None:
        for host, record in zip(hosts, batch.view(np.uint8).reshape(len(hosts), -1), strict=True):
            self.by_host[host] = record.tobytes()

    def sample(self, at_most: int = 128) -> Batch:
        """An even sample of the hosts, so that a class's summary costs the same at any size."""
        hosts = list(self.by_host)
        return self.read(hosts[:: len(hosts) // at_most + 1])
