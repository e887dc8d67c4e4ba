"""NumPy: the obvious call, and the einsum or BLAS form where there is one."""

from __future__ import annotations

from collections.abc import Callable
from string import ascii_letters
from typing import Any

import numpy as np

from contestant import Spellings, moments, plain_spellings
from inputs import Problem
from workloads import FLOAT_TYPES

UFUNCS = {
    "sum": "add",
    "prod": "multiply",
    "min": "minimum",
    "max": "maximum",
    "any": "logical_or",
    "all": "logical_and",
    "bitand": "bitwise_and",
    "bitor": "bitwise_or",
    "bitxor": "bitwise_xor",
}


def spellings(problem: Problem) -> Spellings:
    if problem.workload.dtype == "bf16":
        return {}
    return plain_spellings({**_direct(problem), **_contractions(problem)})


def _direct(problem: Problem) -> dict[str, Callable[[], Any]]:
    workload = problem.workload
    x, op = problem.storage, workload.op
    axis: Any = workload.axis  # NumPy's stubs allow vector_norm fewer forms than it takes.
    floats = workload.dtype in FLOAT_TYPES
    if op in UFUNCS:
        reduce = getattr(np, UFUNCS[op]).reduce
        return {f"{UFUNCS[op]}.reduce": lambda: reduce(x, axis)}
    if op in ("argmin", "argmax"):
        if not isinstance(axis, tuple):
            method = getattr(x, op)
            return {op: lambda: method(axis)}
        if not (shape := workload.around_reduced()):
            return {}
        search = getattr(x.reshape(shape), op)
        return {op: lambda: search(1)}

    def mean_and_variance() -> Any:
        mean = x.mean(axis, keepdims=True)
        return moments(op, mean, x.var(axis, mean=mean))

    def logsumexp() -> Any:
        values = x if floats else x.astype(np.float64)
        peak = values.max(axis, keepdims=True)
        return peak + np.log(np.exp(values - peak).sum(axis, keepdims=True))

    square_type = None if floats else np.int64
    calls: dict[str, Callable[[], Any]] = {
        "mean": lambda: x.mean(axis),
        "absmax": lambda: np.abs(x).max(axis),
        "l1": lambda: np.abs(x).sum(axis),
        "l2": lambda: np.linalg.vector_norm(x, axis=axis),
        "sumsq": lambda: np.square(x, dtype=square_type).sum(axis),
        "logsumexp": logsumexp,
        "var": mean_and_variance,
        "mean_var": mean_and_variance,
    }
    return {op: calls[op]}


def _contractions(problem: Problem) -> dict[str, Callable[[], Any]]:
    workload = problem.workload
    if workload.dtype not in ("f32", "f64"):  # These accumulate in the input's type.
        return {}
    x, op, count = problem.storage, workload.op, workload.reduced_count
    source, kept = ascii_letters[: x.ndim], "".join(ascii_letters[axis] for axis in workload.kept_axes)
    total, squares = f"{source}->{kept}", f"{source},{source}->{kept}"
    einsums: dict[str, Callable[[], Any]] = {
        "sum": lambda: np.einsum(total, x),
        "mean": lambda: np.einsum(total, x) / count,
        "sumsq": lambda: np.einsum(squares, x, x),
        "l2": lambda: np.sqrt(np.einsum(squares, x, x)),
    }
    calls = {"einsum": einsums[op]} if op in einsums else {}
    if op in ("sumsq", "l2") and (shape := workload.around_reduced()) and shape[2] == 1 and x.flags.c_contiguous:
        rows = x.reshape(shape[:2])
        calls["vecdot"] = (lambda: np.vecdot(rows, rows)) if op == "sumsq" else lambda: np.sqrt(np.vecdot(rows, rows))
    return calls
