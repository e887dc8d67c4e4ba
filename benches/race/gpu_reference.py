"""The right answer, computed and compared on the GPU: PyTorch's operators in f64 or 64-bit integers."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from entrants.torch import formulas
from gpu_inputs import GpuProblem
from reference import Reference, is_rounded
from workloads import BITWISE_OPS, FLOAT_TYPES, Workload


def make_reference(problem: GpuProblem) -> Reference:
    workload = problem.workload
    if workload.table == "fused":
        formula, *_ = formulas(workload).values()
        return _reference(workload, formula(*(x.double() if x.is_floating_point() else x for x in problem.tensors())))
    floats = workload.dtype in FLOAT_TYPES or is_rounded(workload)
    values = problem.values.permute(workload.kept_axes + workload.axes).to(torch.float64 if floats else torch.int64)
    lines = values.reshape(workload.output_count, workload.reduced_count)
    if workload.op in BITWISE_OPS:
        expected = _fold_bits(workload.op, lines)
    else:
        formula, *_ = formulas(replace(workload, shape=tuple(lines.shape), axes=(1,))).values()
        expected = formula(lines)
    return _reference(workload, expected)


def _reference(workload: Workload, expected: Any) -> Reference:
    parts = expected if isinstance(expected, tuple) else (expected,)
    return Reference(workload, [_flatten(part) for part in parts], _flatten)


def _fold_bits(op: str, lines: torch.Tensor) -> torch.Tensor:
    join = getattr(torch, op.replace("bit", "bitwise_"))
    while (half := lines.shape[1] // 2) > 0:
        lines = torch.cat([join(lines[:, :half], lines[:, half : 2 * half]), lines[:, 2 * half :]], 1)
    return lines


def _flatten(part: Any) -> Any:
    return part.reshape(-1).to(torch.float64 if part.is_floating_point() else torch.int64)
