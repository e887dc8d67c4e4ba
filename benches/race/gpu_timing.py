"""Times work on the GPU's default stream, and what it costs the host to put it there."""

from __future__ import annotations

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch

from contestant import Contestant
from gpu_inputs import DEVICE
from results import GpuLimit

# Reading this empties L2 and leaves no line dirty. It is read often enough to outlast a contestant's host code, so a
# call's launches are queued by the time that the GPU reaches them.
EVICTING_BYTES = 1 << 30
LEAST_EVICTION_MICROSECONDS = 200
MOST_EVICTIONS = 32
BANDWIDTH_BYTES = 4 << 30
MOST_SAMPLES = 11
TURN_MICROSECONDS = 20_000
# Few enough that the driver's queue never fills, which would make the host wait for the GPU.
QUEUED_CALLS = 100

cuda: Any = torch.cuda  # Events have no annotations.


class Stopwatch:
    def __init__(self) -> None:
        self._evicting = torch.randn(EVICTING_BYTES // 4, device=DEVICE)
        self._events = [(cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)) for _ in range(MOST_SAMPLES)]

    def take_turn(self, contestant: Contestant) -> list[float]:
        """Samples of the GPU's time for one call, in microseconds."""
        evictions = min(1 + int(host_microseconds(contestant.call, 1) / LEAST_EVICTION_MICROSECONDS), MOST_EVICTIONS)
        [trial] = self._sample(contestant.call, 1, evictions)
        count = min(int(TURN_MICROSECONDS / max(trial, 1)), MOST_SAMPLES)
        return self._sample(contestant.call, count, evictions) if count else [trial]

    def measure_limit(self) -> GpuLimit:
        mebibytes = min(BANDWIDTH_BYTES, cuda.mem_get_info()[0] // 2) >> 20
        values = torch.randn((mebibytes << 20) // 4, device=DEVICE)
        source, destination = values.chunk(2)
        calls: list[Callable[[], Any]] = [
            lambda: cuda._sleep(0),
            values.sum,
            lambda: destination.copy_(source),
            lambda: torch.neg(source, out=destination),
        ]
        launch, read, *copies = (median(self.take_turn(Contestant(call))) for call in calls)
        return GpuLimit(
            launch_us=launch,
            gigabytes_per_second=values.nbytes / read / 1e3,
            copy_gigabytes_per_second=values.nbytes / min(copies) / 1e3,
        )

    def _sample(self, call: Callable[[], Any], count: int, evictions: int) -> list[float]:
        events = self._events[:count]
        # A head start for the host.
        self._evicting.sum()
        for start, end in events:
            for _ in range(evictions):
                self._evicting.sum()
            start.record()
            call()
            end.record()
        cuda.synchronize()
        return [start.elapsed_time(end) * 1e3 for start, end in events]


def host_microseconds(call: Callable[[], Any], count: int) -> float:
    """The host's time for each of some calls, starting with an idle GPU."""
    cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) * 1e6 / count


def take_turn_on_host(contestant: Contestant) -> list[float]:
    return [host_microseconds(contestant.call, QUEUED_CALLS) for _ in range(MOST_SAMPLES)]
