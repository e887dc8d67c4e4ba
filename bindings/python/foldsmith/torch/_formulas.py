"""The parts of gradients that reduce, each of which is one fused kernel."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from foldsmith import _native, expr
from foldsmith.torch import _operators
from foldsmith.torch._dims import Dims, reduced_shape
from foldsmith.torch._dispatch import Function, define, route
from foldsmith.torch._dtypes import widened


class Formula(NamedTuple):
    """The arguments of `foldsmith.compile`. The functions take tensors as well as traced values."""

    reducers: tuple[str, ...]
    map: Function
    write: Function | None = None


def _exp(value: Any) -> Any:
    return value.exp() if isinstance(value, Tensor) else expr.exp(value)


FORMULAS = {
    "softmax": Formula(("sum",), lambda y, grad: (grad * y,), lambda y, grad, dot: y * (grad - dot)),
    "log_softmax": Formula(("sum",), lambda y, grad: (grad,), lambda y, grad, total: grad - _exp(y) * total),
    "spread": Formula(
        ("mean",), lambda x, slope, offset: (x,), lambda x, slope, offset, mean: (x - mean) * slope + offset
    ),
    "rms_norm": Formula(
        ("mean",),
        lambda x, grad, rstd, weight: (grad * weight * (x * rstd),),
        lambda x, grad, rstd, weight, along: (grad * weight - x * rstd * along) * rstd,
    ),
    "rms_norm_weight": Formula(("sum",), lambda x, grad, rstd: (grad * (x * rstd),)),
    "layer_norm": Formula(
        ("mean", "mean"),
        lambda x, grad, mean, rstd, weight: (grad * weight, grad * weight * ((x - mean) * rstd)),
        lambda x, grad, mean, rstd, weight, level, along: (grad * weight - level - (x - mean) * rstd * along) * rstd,
    ),
    "layer_norm_weight": Formula(("sum",), lambda x, grad, mean, rstd: (grad * ((x - mean) * rstd),)),
}


def evaluate(name: str, operands: Sequence[Tensor], dims: Dims, dtype: torch.dtype) -> Tensor:
    """The first operand has the whole shape. A formula that writes gives that shape, and any other keeps `dims`."""
    if torch.is_grad_enabled():
        return _differentiably(FORMULAS[name], [widened(operand) for operand in operands], dims).to(dtype)
    result: Tensor = _ROUTES[route(*operands)](name, operands, dims, dtype)
    return result


def _differentiably(formula: Formula, operands: Sequence[Tensor], dims: Dims) -> Tensor:
    """In separate steps, which autograd records for a derivative of higher order."""
    terms = zip(formula.reducers, formula.map(*operands), strict=True)
    results = [getattr(_operators, reducer)(term, dims, True, term.dtype) for reducer, term in terms]
    result: Tensor = results[0] if formula.write is None else formula.write(*operands, *results)
    return result


def _fused(name: str, operands: Sequence[Tensor], dims: Dims, dtype: torch.dtype) -> Any:
    result = _compile(name, tuple(dims), dtype, torch.get_num_threads())(*operands)
    return result[0] if FORMULAS[name].write is None else result


@functools.lru_cache(maxsize=256)
def _compile(name: str, dims: Dims, dtype: torch.dtype, threads: int) -> Function:
    reducers, map, write = FORMULAS[name]
    return _native.compile(reducers, dims, map=map, write=write, keepdims=True, dtype=dtype, threads=threads)


def _fake(name: str, operands: Sequence[Tensor], dims: Dims, dtype: torch.dtype) -> Tensor:
    shape = operands[0].shape
    return operands[0].new_empty(shape if FORMULAS[name].write else reduced_shape(shape, dims, True), dtype=dtype)


_ROUTES = define("_gradient", "(str formula, Tensor[] operands, int[] dims, ScalarType dtype) -> Tensor", _fused, _fake)
