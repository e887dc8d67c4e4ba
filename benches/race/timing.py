"""Times one contestant's turn, alone on the cores."""

from __future__ import annotations

import gc
import os
import sys
import threading
import time
from pathlib import Path

from contestant import Contestant

WARM_UP_SECONDS = 0.010
TURN_SECONDS = 0.025
MIN_SAMPLES = 3
# Shorter calls are timed in batches, so that reading the clock does not count.
SAMPLE_SECONDS = 50e-6
# Beside a call this long, cold caches and sleeping workers cost nothing.
LONG_CALL_SECONDS = 0.080
SLEEP_TIMEOUT_SECONDS = 1.0


def take_turn(contestant: Contestant) -> list[float]:
    """Samples of the time per call, in microseconds."""
    _wait_for_workers_to_sleep()
    gc.disable()
    try:
        return [seconds * 1e6 * contestant.time_scale for seconds in _sample(contestant)]
    finally:
        gc.enable()


def cpu_seconds_of_others() -> float:
    """A running total of the CPU time that other programs and other guests of the host have taken."""
    user, nice, system, _idle, _iowait, *interrupts_and_steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return (user + nice + system + sum(interrupts_and_steal)) / os.sysconf("SC_CLK_TCK") - time.process_time()


def _sample(contestant: Contestant) -> list[float]:
    call, clock = contestant.call, time.perf_counter
    calls, start = 0, clock()
    while (elapsed := clock() - start) < WARM_UP_SECONDS:
        call()
        calls += 1
    if elapsed / max(calls, 1) > LONG_CALL_SECONDS:
        return [elapsed / max(calls, 1)]

    batch = range(max(1, int(SAMPLE_SECONDS * calls / elapsed)))
    samples: list[float] = []
    deadline = clock() + TURN_SECONDS
    while len(samples) < MIN_SAMPLES or clock() < deadline:
        start = clock()
        for _ in batch:
            call()
        samples.append((clock() - start) / len(batch))
    return samples


def _wait_for_workers_to_sleep() -> None:
    """A pool's workers spin for a while after a call, and would take a core from the next contestant."""
    deadline = time.perf_counter() + SLEEP_TIMEOUT_SECONDS
    while any(map(_is_running, Path("/proc/self/task").iterdir())):
        if time.perf_counter() > deadline:
            print("warning: a thread keeps spinning and disturbs the times; is OMP_WAIT_POLICY set?", file=sys.stderr)
            return
        time.sleep(0.001)


def _is_running(task: Path) -> bool:
    """Whether this is another thread than ours, on a core or waiting for one."""
    if task.name == str(threading.get_native_id()):
        return False
    try:
        return (task / "stat").read_text().rpartition(") ")[2].startswith("R")
    except OSError:  # It has just ended.
        return False
