"""The read limit: the fastest of several plain reads of the input."""

from __future__ import annotations

import ctypes
from functools import partial
from itertools import product

from contestant import Contestant, Spellings
from environment import shim_path
from inputs import Problem

STREAM_COUNTS = (1, 2, 4, 8)
PREFETCH_DISTANCES = (0, 1024)
TRIAL_PASSES = 3
TRIAL_READS = 2
FINALISTS = 2
# A small buffer is read many times in one call, so that the limit leaves out the cost of calling it.
BYTES_PER_CALL = 16 << 20
MAX_REPEATS = 256

_read = ctypes.CDLL(str(shim_path("read_limit"))).read_buffer
_read.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int]
_read.restype = ctypes.c_double


def spellings(problem: Problem) -> Spellings:
    address, size = problem.storage.ctypes.data, problem.storage.nbytes
    repeats = min(max(BYTES_PER_CALL // size, 1), MAX_REPEATS)
    patterns = product(sorted({1, problem.threads}), STREAM_COUNTS, PREFETCH_DISTANCES)
    reads = {
        f"threads {threads}, streams {streams}, prefetch {distance}": partial(
            _read, address, size, threads, streams, distance, repeats
        )
        for threads, streams, distance in patterns
    }
    trials: dict[str, list[float]] = {name: [] for name in reads}
    contenders = list(reads)
    for _ in range(TRIAL_PASSES):
        for name in contenders:
            trials[name] += [reads[name]() for _ in range(TRIAL_READS)]
        contenders.sort(key=lambda name: min(trials[name]))
        del contenders[max(FINALISTS, len(contenders) // 2) :]
    return {name: partial(Contestant, reads[name], time_scale=1 / repeats) for name in contenders[:FINALISTS]}
