"""oneDNN's layer primitives that compute the statistic on their way. Only the primitive is timed."""

from __future__ import annotations

from functools import partial

from contestant import Contestant, Spellings, moments
from entrants.onednn import primitive
from inputs import Problem, allocate, decode
from workloads import FLOAT_TYPES

Shape = tuple[int, int, int]


def spellings(problem: Problem) -> Spellings:
    workload = problem.workload
    found: Spellings = {}
    if workload.dtype not in FLOAT_TYPES:
        return found
    lines, channels = workload.around_reduced(), workload.around_kept()
    if workload.op in ("var", "mean_var") and lines and lines[2] == 1:
        found["layer_norm"] = partial(_norm, "layer_norm", problem, lines)
    if workload.op in ("var", "mean_var") and channels:
        found["batch_norm"] = partial(_norm, "batch_norm", problem, channels)
    if workload.op == "mean" and lines:
        found["average_pool"] = partial(_average_pool, problem, lines)
    if workload.op == "logsumexp" and lines:
        found["log_softmax"] = partial(_log_softmax, problem, lines)
    return found


def _norm(kind: str, problem: Problem, shape: Shape) -> Contestant:
    workload = problem.workload
    statistic = allocate((workload.output_count,), "f32")
    outputs = [problem.storage, statistic, statistic]
    call = primitive(kind, (workload.dtype, workload.dtype), shape, [problem.storage], outputs)
    return Contestant(call, lambda results: moments(workload.op, *results[1:]))


def _average_pool(problem: Problem, shape: Shape) -> Contestant:
    dtype = problem.workload.dtype
    means = allocate((problem.workload.output_count,), dtype)
    call = primitive("average_pool", (dtype, dtype), shape, [problem.storage], [means])
    return Contestant(call, lambda results: decode(results[0], dtype))


def _log_softmax(problem: Problem, shape: Shape) -> Contestant:
    dtype, lines = problem.workload.dtype, problem.storage.reshape(shape)
    call = primitive("log_softmax", (dtype, dtype), shape, [lines], [lines])
    return Contestant(call, lambda results: decode(lines[:, 0], dtype) - decode(results[0][:, 0], dtype))
