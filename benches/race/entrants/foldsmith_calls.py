"""A workload as foldsmith's calls, on any device. What is traced is kept, as a user's loop would keep it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import foldsmith
from foldsmith import Reducer, expr

from results import BUILT_IN, OWN_REDUCER
from workloads import EPSILON, Workload

OWN_REDUCERS = {
    "sum": Reducer(-0.0, operator.add),
    "sumsq": Reducer(0.0, operator.add, step=lambda total, x: expr.fma(x, x, total)),
    "max": Reducer(-math.inf, expr.maximum, exact=True),
}
TRACED: dict[str, dict[str, Any]] = {
    "squared_error": {"op": "sum", "map": lambda a, b: (a - b) * (a - b)},
    "masked_mean": {
        "op": ["sum", "sum"],
        "map": lambda x, keep: (expr.where(keep, x, 0), keep),
        "after": operator.truediv,
    },
    "min_max_sum": {"op": ["min", "max", "sum"]},
}


def calls(workload: Workload, arrays: Sequence[Any], threads: int | None) -> dict[str, Callable[[], Any]]:
    op, axis, (x, *others) = workload.op, workload.axis, arrays
    if op in TRACED:
        traced = foldsmith.compile(axis=axis, threads=threads, **TRACED[op])
        return {"compile": lambda: traced(*arrays)}
    if op == "softmax":
        return {op: lambda: foldsmith.softmax(x, threads=threads)}
    if op == "rms_norm":
        [weight] = others
        return {op: lambda: foldsmith.rms_norm(x, weight, EPSILON, threads=threads)}
    if op == "layer_norm":
        weight, bias = others
        return {op: lambda: foldsmith.layer_norm(x, weight, bias, EPSILON, threads=threads)}
    found = {BUILT_IN: lambda: foldsmith.reduce(x, op, axis=axis, threads=threads)}
    if workload.table == "own":
        own = foldsmith.compile(OWN_REDUCERS[op], axis, threads=threads)
        found[OWN_REDUCER] = lambda: own(x)
    return found
