"""PyTorch in eager mode."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.linalg import vector_norm
from torch.nn import functional

from contestant import Spellings, TensorProblem, plain_spellings
from workloads import EPSILON, FLOAT_TYPES, Workload

Formula = Callable[..., Any]


def spellings(problem: TensorProblem) -> Spellings:
    inputs = problem.tensors()
    return plain_spellings({name: partial(formula, *inputs) for name, formula in formulas(problem.workload).items()})


def formulas(workload: Workload) -> dict[str, Formula]:
    """The workload as functions of its tensors. The first is the one that suits torch.compile."""
    op, dims = workload.op, workload.axes
    floats = workload.dtype in FLOAT_TYPES
    if workload.table == "fused":
        return _fused(workload)
    if op in ("argmin", "argmax", "prod"):
        return _along_one_dim(workload)

    def real(x: Any) -> Any:
        return x if floats else x.double()

    table: dict[str, dict[str, Formula]] = {
        "sum": {"sum": lambda x: x.sum(dims)},
        "mean": {"mean": lambda x: real(x).mean(dims)},
        "min": {"amin": lambda x: x.amin(dims)},
        "max": {"amax": lambda x: x.amax(dims)},
        "absmax": {"abs, amax": lambda x: x.abs().amax(dims)},
        "l1": {"abs, sum": lambda x: x.abs().sum(dims)},
        "l2": {"vector_norm": lambda x: vector_norm(real(x), 2, dims)},
        "sumsq": {"square, sum": lambda x: (x if floats else x.long()).square().sum(dims)},
        "logsumexp": {"logsumexp": lambda x: real(x).logsumexp(dims)},
        "var": {"var": lambda x: real(x).var(dims, correction=0)},
        "mean_var": {"var_mean": lambda x: torch.var_mean(real(x), dims, correction=0)[::-1]},
        "any": {"any": lambda x: x.any(dims)},
        "all": {"all": lambda x: x.all(dims)},
    }
    if floats:
        table["absmax"]["vector_norm"] = lambda x: vector_norm(x, torch.inf, dims)
        table["l1"]["vector_norm"] = lambda x: vector_norm(x, 1, dims)
        table["sumsq"]["vector_norm"] = lambda x: vector_norm(x, 2, dims).square()
    if workload.dtype == "bool":
        table["any"]["amax of bytes"] = lambda x: x.view(torch.uint8).amax(dims)
        table["all"]["amin of bytes"] = lambda x: x.view(torch.uint8).amin(dims)
    if workload.output_count == 1 and op in ("sum", "min", "max", "any", "all"):
        table[op]["whole tensor"] = getattr(torch, op)
    return table.get(op, {})


def _fused(workload: Workload) -> dict[str, Formula]:
    dims, width = workload.axes, workload.shape[-1:]
    table: dict[str, dict[str, Formula]] = {
        "squared_error": {"sub, square, sum": lambda a, b: (a - b).square().sum(dims)},
        "masked_mean": {
            "where, sum": lambda x, keep: x.where(keep, 0).sum(dims) / keep.sum(dims),
            "mul, sum": lambda x, keep: (x * keep).sum(dims) / keep.count_nonzero(dims),
        },
        "min_max_sum": {"amin, amax, sum": lambda x: (x.amin(dims), x.amax(dims), x.sum(dims))},
        "softmax": {"softmax": lambda x: x.softmax(-1)},
        "rms_norm": {"rms_norm": lambda x, weight: torch.rms_norm(x, width, weight, EPSILON)},
        "layer_norm": {"layer_norm": lambda x, weight, bias: torch.layer_norm(x, width, weight, bias, EPSILON)},
    }
    if workload.output_count == 1:
        table["squared_error"]["mse_loss"] = lambda a, b: functional.mse_loss(a, b, reduction="sum")
        table["squared_error"]["dist"] = lambda a, b: torch.dist(a, b).square()
    if len(dims) == 1:
        table["min_max_sum"]["aminmax, sum"] = lambda x: (*x.aminmax(dim=dims[0]), x.sum(dims))
    return table[workload.op]


def _along_one_dim(workload: Workload) -> dict[str, Formula]:
    function, dim, shape = getattr(torch, workload.op), workload.axes[0], workload.around_reduced()
    if len(workload.axes) == 1:
        return {workload.op: lambda x: function(x, dim)}
    if len(workload.axes) == len(workload.shape):
        return {workload.op: function}
    return {workload.op: lambda x: function(x.view(shape), 1)} if shape else {}
