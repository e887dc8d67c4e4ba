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
from foldsmith.torch._dtypes import computing_type, widened
from foldsmith.torch._scaling import exponent_of, power_of_two


class Formula(NamedTuple):
    """The arguments of `foldsmith.compile`. The functions take tensors as well as traced values."""

    reducers: tuple[str, ...]
    map: Function
    write: Function | None = None


def _exp(value: Any) -> Any:
    return value.exp() if isinstance(value, Tensor) else expr.exp(value)


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    where: Function = torch.where if isinstance(condition, Tensor) else expr.where
    return where(condition, then, otherwise)


def _standardised(x: Any, mean: Any, rstd: Any) -> Any:
    """`(x - mean) * rstd`. Where the spread is so large that the difference could overflow, both terms are halved."""
    is_wide = rstd < 2.0**-100
    factor = 1 - is_wide.to(rstd.dtype) / 2 if isinstance(rstd, Tensor) else expr.where(is_wide, 0.5, 1.0)
    return (x * factor - mean * factor) * _where(is_wide, rstd * 2, rstd)


def _l2_gradient(x: Any, grad: Any, scale: Any, saved: Any, recomputed: Any) -> Any:
    """Both norms are those of `x * scale`. The saved one is 0 if it was lost to the range of its type."""
    norm = _where(saved > 0, saved, recomputed)
    return grad * (x * scale / _where(norm == 0, 1.0, norm))


FORMULAS = {
    "softmax": Formula(("sum",), lambda y, grad: (grad * y,), lambda y, grad, dot: y * (grad - dot)),
    "log_softmax": Formula(("sum",), lambda y, grad: (grad,), lambda y, grad, total: grad - _exp(y) * total),
    "largest": Formula(("absmax",), lambda x: (x,)),
    "l2": Formula(("l2",), lambda x, grad, scale, saved: (x * scale,), _l2_gradient),
    "spread": Formula(
        ("mean",),
        lambda x, scale, slope, unit, offset: (x * scale,),
        lambda x, scale, slope, unit, offset, mean: (x * scale - mean) * slope * unit + offset,
    ),
    "rms_norm": Formula(
        ("mean",),
        lambda x, grad, rstd, weight: (grad * weight * (x * rstd),),
        lambda x, grad, rstd, weight, along: (grad * weight - x * rstd * along) * rstd,
    ),
    "rms_norm_weight": Formula(("sum",), lambda x, grad, rstd: (grad * (x * rstd),)),
    "layer_norm": Formula(
        ("mean", "mean"),
        lambda x, grad, mean, rstd, weight: (grad * weight, grad * weight * _standardised(x, mean, rstd)),
        lambda x, grad, mean, rstd, weight, level, along: (
            (grad * weight - level - _standardised(x, mean, rstd) * along) * rstd
        ),
    ),
    "layer_norm_weight": Formula(("sum",), lambda x, grad, mean, rstd: (grad * _standardised(x, mean, rstd),)),
}


def evaluate(name: str, operands: Sequence[Tensor], dims: Dims, dtype: torch.dtype) -> Tensor:
    """The first operand has the whole shape. A formula that writes gives that shape, and any other keeps `dims`."""
    if torch.is_grad_enabled():
        return _differentiably(FORMULAS[name], [widened(operand) for operand in operands], dims).to(dtype)
    result: Tensor = _ROUTES[route(*operands)](name, operands, dims, dtype)
    return result


def normalising_scale(x: Tensor, dims: Dims) -> Tensor:
    """For each row, a power of two that brings its largest magnitude close to 1."""
    dtype = computing_type(x.dtype)
    with torch.no_grad():
        return power_of_two(-exponent_of(evaluate("largest", [x], dims, dtype)), dtype)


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
