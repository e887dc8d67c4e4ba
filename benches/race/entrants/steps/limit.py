"""A step's memory limit on the CPU: the fastest plain copy and read of as many bytes."""

from __future__ import annotations

import ctypes
from functools import partial
from itertools import product

from contestant import Contestant, Spellings
from entrants.limit import Trials, address_of, fastest, reads, repeats_for, shim
from inputs import allocate
from step_inputs import StepProblem
from step_reference import Traffic

# In the order of the shim's `copy_range`.
COPY_METHODS = ("memcpy", "vectors", "streaming stores")

_copy = shim.copy_buffer
_copy.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int]
_copy.restype = ctypes.c_double


def spellings(problem: StepProblem, traffic: Traffic) -> Spellings:
    return {"copy and read": partial(_copy_and_read, problem, traffic)}


def _copy_and_read(problem: StepProblem, traffic: Traffic) -> Contestant:
    threads, repeats = problem.threads or 1, repeats_for(traffic.total)
    # The copy and the read overlap where the step reads an input twice, so that both need as much cache.
    input_bytes = sum(x.nbytes for x in (*problem.inputs, problem.upstream) if x is not None)
    size = max(traffic.copied, traffic.read, min(traffic.copied + traffic.read, input_bytes))
    source, destination = allocate((size,), "u8"), allocate((traffic.copied,), "u8")
    source.fill(1)
    copies: Trials = {
        f"threads {count}, {method}": partial(
            _copy,
            address_of(source),
            address_of(destination),
            traffic.copied,
            count,
            COPY_METHODS.index(method),
            repeats,
        )
        for count, method in product(sorted({1, threads}), COPY_METHODS)
    }
    copy, *_ = fastest(copies).values()
    read, *_ = fastest(reads(source[size - traffic.read :], threads, repeats)).values()
    return Contestant(lambda: (copy(), read()), time_scale=1 / repeats)
