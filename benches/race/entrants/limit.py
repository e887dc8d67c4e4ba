"""The read limit: the fastest of several plain reads of the input."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from itertools import product

from contestant import Contestant, Spellings
from environment import shim_path
from inputs import Array, Problem

STREAM_COUNTS = (1, 2, 4, 8)
PREFETCH_DISTANCES = (0, 1024)
TRIAL_PASSES = 3
TRIAL_READS = 2
FINALISTS = 2
# A small buffer is read many times in one call, so that the limit leaves out the cost of calling it.
BYTES_PER_CALL = 16 << 20
MAX_REPEATS = 256

Trials = dict[str, Callable[[], float]]

shim = ctypes.CDLL(str(shim_path("read_limit")))
_read = shim.read_buffer
_read.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int]
_read.restype = ctypes.c_double


def spellings(problem: Problem) -> Spellings:
    repeats = repeats_for(problem.storage.nbytes)
    finalists = fastest(reads(problem.storage, problem.threads, repeats))
    return {name: partial(Contestant, read, time_scale=1 / repeats) for name, read in finalists.items()}


def repeats_for(size: int) -> int:
    return min(max(BYTES_PER_CALL // size, 1), MAX_REPEATS)


def address_of(array: Array) -> ctypes.c_void_p:
    """A pointer that keeps its array alive."""
    return array.ctypes.data_as(ctypes.c_void_p)


def reads(array: Array, most_threads: int, repeats: int) -> Trials:
    return {
        f"threads {threads}, streams {streams}, prefetch {distance}": partial(
            _read, address_of(array), array.nbytes, threads, streams, distance, repeats
        )
        for threads, streams, distance in product(sorted({1, most_threads}), STREAM_COUNTS, PREFETCH_DISTANCES)
    }


def fastest(trials: Trials) -> Trials:
    """The finalists among calls that return their own time, best first."""
    times: dict[str, list[float]] = {name: [] for name in trials}
    contenders = list(trials)
    for _ in range(TRIAL_PASSES):
        for name in contenders:
            times[name] += [trials[name]() for _ in range(TRIAL_READS)]
        contenders.sort(key=lambda name: min(times[name]))
        del contenders[max(FINALISTS, len(contenders) // 2) :]
    return {name: trials[name] for name in contenders[:FINALISTS]}
