"""The right answer, in f64 or exact integers, and the check of a result against it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from inputs import Array, Problem, decode
from workloads import EPSILON, FLOAT_TYPES, FUSED_OPS, Workload

# A peer is wrong only when far off: cheap accumulation is its own choice. foldsmith is held to the result's type.
PEER_TOLERANCE = 2e-2
STRICT_TOLERANCES = {"f32": 1e-5, "f16": 1e-3, "bf16": 8e-3}
F64_TOLERANCE = 1e-12
F16_OVERFLOW = 65520

ROUNDED_FOR_FLOATS = ("sum", "prod", "l1", "sumsq")
ALWAYS_ROUNDED = ("mean", "l2", "logsumexp", "var", "mean_var", *FUSED_OPS)
STATISTICS = {"mean_var": ("mean", "var"), "min_max_sum": ("min", "max", "sum")}


def _logsumexp(lines: Array) -> Any:
    peak = lines.max(1, keepdims=True)
    return peak[:, 0] + np.log(np.exp(lines - peak).sum(1))


def _rms_norm(lines: Array, weight: Array) -> Any:
    return lines / np.sqrt(np.square(lines).mean(1, keepdims=True) + EPSILON) * weight


FORMULAS: dict[str, Callable[..., Any]] = {
    "sum": lambda lines: lines.sum(1),
    "mean": lambda lines: lines.mean(1),
    "prod": lambda lines: lines.prod(1),
    "min": lambda lines: lines.min(1),
    "max": lambda lines: lines.max(1),
    "absmax": lambda lines: np.abs(lines).max(1),
    "argmin": lambda lines: lines.argmin(1),
    "argmax": lambda lines: lines.argmax(1),
    "l1": lambda lines: np.abs(lines).sum(1),
    "l2": lambda lines: np.sqrt(np.square(lines).sum(1)),
    "sumsq": lambda lines: np.square(lines).sum(1),
    "logsumexp": _logsumexp,
    "var": lambda lines: lines.var(1),
    "any": lambda lines: lines.any(1),
    "all": lambda lines: lines.all(1),
    "bitand": lambda lines: np.bitwise_and.reduce(lines, 1),
    "bitor": lambda lines: np.bitwise_or.reduce(lines, 1),
    "bitxor": lambda lines: np.bitwise_xor.reduce(lines, 1),
    "squared_error": lambda lines, others: np.square(lines - others).sum(1),
    "masked_mean": lambda lines, keep: (lines * keep).sum(1) / keep.sum(1),
    "softmax": lambda lines: np.exp(lines - _logsumexp(lines)[:, None]),
    "rms_norm": _rms_norm,
    "layer_norm": lambda lines, weight, bias: _rms_norm(lines - lines.mean(1, keepdims=True), weight) + bias,
}


def is_rounded(workload: Workload) -> bool:
    return workload.op in ALWAYS_ROUNDED or (workload.dtype in FLOAT_TYPES and workload.op in ROUNDED_FOR_FLOATS)


def make_reference(problem: Problem) -> Reference:
    workload = problem.workload
    floats = workload.dtype in FLOAT_TYPES or is_rounded(workload)
    wide = "float64" if floats else "uint64" if workload.dtype.startswith("u") else "int64"

    def lines(array: Array, dtype: str) -> Array:
        values = np.broadcast_to(decode(array, dtype), workload.shape).transpose(workload.kept_axes + workload.axes)
        return values.astype(wide, order="C").reshape(workload.output_count, workload.reduced_count)

    inputs = list(map(lines, problem.arrays, problem.dtypes))
    return Reference(workload, [FORMULAS[op](*inputs).reshape(-1) for op in _statistics(workload)], _flatten)


def _statistics(workload: Workload) -> tuple[str, ...]:
    return STATISTICS.get(workload.op, (workload.op,))


class Reference:
    """Compares vectors of NumPy or of PyTorch. `flatten` makes one like those of `expected` out of a result."""

    def __init__(self, workload: Workload, expected: list[Any], flatten: Callable[[Any], Any]) -> None:
        self._workload, self._flatten, self._rounded = workload, flatten, is_rounded(workload)
        self._expected = dict(zip(_statistics(workload), expected))

    def output_bytes(self, element_bytes: int) -> int:
        """The size of foldsmith's result."""
        op, floats = self._workload.op, self._workload.dtype in FLOAT_TYPES
        if op in ("any", "all"):
            element_bytes = 1
        elif op in ("argmin", "argmax") or (not floats and op in ROUNDED_FOR_FLOATS + ALWAYS_ROUNDED):
            element_bytes = 8
        return element_bytes * sum(map(len, self._expected.values()))

    def fault(self, result: Any, strict: bool) -> str | None:
        """What is wrong with a result, if anything."""
        parts = result if isinstance(result, tuple) else (result,)
        if len(parts) != len(self._expected):
            return f"{len(parts)} results instead of {len(self._expected)}"
        for part, (op, expected) in zip(parts, self._expected.items()):
            actual = self._flatten(part)
            if len(actual) != len(expected):
                return f"{op} has {len(actual)} elements instead of {len(expected)}"
            may_round = self._rounded and op not in ("min", "max")
            right = self._close(op, actual, expected, strict) if may_round else actual == expected
            if not right.all():
                first = int((right * 1).argmin())
                return f"{op}[{first}] is {actual[first]} instead of {expected[first]}"
        return None

    def _close(self, op: str, actual: Any, expected: Any, strict: bool) -> Any:
        tolerance = STRICT_TOLERANCES.get(self._workload.dtype, F64_TOLERANCE) if strict else PEER_TOLERANCE
        root_count = math.sqrt(self._workload.reduced_count)
        if op == "prod":
            tolerance *= root_count  # Every factor adds a rounding error, whatever the order.
        # A result that cancels to near zero is judged by the size that is usual for it.
        usuals = {"sum": root_count, "mean": 1 / root_count, "masked_mean": 1 / root_count, "softmax": root_count**-2}
        usual = usuals.get(op, 1.0)
        close = abs(actual - expected) <= tolerance * (abs(expected) + usual)
        if self._workload.dtype == "f16":
            close |= (actual == math.inf) & (expected >= F16_OVERFLOW)
            close |= (actual == -math.inf) & (expected <= -F16_OVERFLOW)
        return close


def _flatten(part: Any) -> Array:
    if hasattr(part, "is_floating_point") and part.is_floating_point():
        part = part.double()  # A bf16 tensor has no NumPy form.
    flat: Array = np.asarray(part).reshape(-1)
    return flat
