"""PyTorch in eager mode."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.linalg import vector_norm

from contestant import Spellings, TensorProblem, plain_spellings
from workloads import FLOAT_TYPES, Workload

Formula = Callable[[Any], Any]


def spellings(problem: TensorProblem) -> Spellings:
    x = problem.tensor()
    return plain_spellings({name: partial(formula, x) for name, formula in formulas(problem.workload).items()})


def formulas(workload: Workload) -> dict[str, Formula]:
    """The workload as functions of a tensor. The first is the one that suits torch.compile."""
    op, dims = workload.op, workload.axes
    floats = workload.dtype in FLOAT_TYPES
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


def _along_one_dim(workload: Workload) -> dict[str, Formula]:
    function, dim, shape = getattr(torch, workload.op), workload.axes[0], workload.around_reduced()
    if len(workload.axes) == 1:
        return {workload.op: lambda x: function(x, dim)}
    return {workload.op: lambda x: function(x.view(shape), 1)} if shape else {}
