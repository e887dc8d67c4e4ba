"""The norm of many tensors, and gradient clipping. `docs/segments.md` has their formulas."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import types
import warnings
from collections.abc import Callable, Iterable
from typing import NamedTuple, ParamSpec

import torch
from torch import Tensor

from foldsmith import expr
from foldsmith._fuse import fuse
from foldsmith._many import reduce_many
from foldsmith._native import Compiled
from foldsmith._traced import Expr
from foldsmith.torch._dtypes import FLOATS, computing_type

_Arguments = ParamSpec("_Arguments")

_BUILT_IN_NORMS = {1: "l1", 2: "l2", math.inf: "absmax"}
# PyTorch adds this to the norm before it divides by it.
_EPSILON = 1e-6
_LEAST_NORMAL_F16 = torch.finfo(torch.float16).smallest_normal


class _Norm(NamedTuple):
    """A vector norm as a reduction, with the functions that come before and after it."""

    op: str
    term: Callable[[Expr], Expr] | None = None
    root: Callable[[Expr], Expr] | None = None


class _Factor(NamedTuple):
    """One multiplication of the gradients of a type, by this part of the coefficient."""

    dtype: torch.dtype
    part: Callable[[Expr], Expr] | None = None


def _within_f16(coefficient: Expr) -> Expr:
    return expr.where(abs(coefficient) < _LEAST_NORMAL_F16, _LEAST_NORMAL_F16, coefficient)


def _beyond_f16(coefficient: Expr) -> Expr:
    return expr.where(abs(coefficient) < _LEAST_NORMAL_F16, coefficient / _LEAST_NORMAL_F16, 1)


class _TensorList:
    """Tensors of floats, cut into runs of neighbours that are on one device."""

    def __init__(self, tensors: list[Tensor]) -> None:
        for kind in set(map(type, tensors)):
            if not issubclass(kind, Tensor):
                raise TypeError(f"tensors must hold only Tensors; got {kind.__name__}")
        found = {tensor.dtype for tensor in tensors}
        if refused := found.difference(FLOATS):
            raise TypeError(f"a norm works in float16, bfloat16, float32 or float64; got {refused.pop()}")
        self.dtypes = tuple(dtype for dtype in FLOATS if dtype in found)
        self.promoted = functools.reduce(torch.promote_types, self.dtypes)
        self.runs = [(device, list(run)) for device, run in itertools.groupby(tensors, operator.attrgetter("device"))]

    def norms(self, order: float, dtype: torch.dtype) -> Tensor:
        """The norm of each tensor, on the device of the first."""
        (op, term, root), threads = _norm(order, dtype), torch.get_num_threads()
        parts: list[Tensor] = [
            reduce_many(run, op, map=term, after=root, dtype=dtype, threads=threads) for _, run in self.runs
        ]
        return parts[0] if len(parts) == 1 else torch.cat([part.to(parts[0].device) for part in parts])

    def factors(self) -> tuple[_Factor, ...]:
        """Each tensor is multiplied by numbers of its own type, with which every device rounds alike."""
        if self.promoted is torch.float16 or torch.float16 not in self.dtypes:
            return tuple(map(_Factor, self.dtypes))
        # The norm of the wider tensors can be so large that the whole coefficient would underflow an f16.
        wider = (_Factor(dtype) for dtype in self.dtypes if dtype is not torch.float16)
        return *wider, _Factor(torch.float16, _beyond_f16), _Factor(torch.float16, _within_f16)

    def scale_(self, coefficients: Iterable[Tensor], foreach: bool) -> None:
        """Multiplies each tensor by the coefficients that have its type."""
        for coefficient in coefficients:
            dtype = coefficient.dtype
            for device, run in self.runs:
                alike = run if len(self.dtypes) == 1 else [tensor for tensor in run if tensor.dtype is dtype]
                factor = coefficient.to(device)
                if foreach and alike:
                    torch._foreach_mul_(alike, factor)
                else:
                    for tensor in alike:
                        tensor.mul_(factor)


def _unrecorded(function: Callable[_Arguments, Tensor]) -> Callable[_Arguments, Tensor]:
    """Runs `function` without gradients, and between the graphs of `torch.compile`, which cannot trace native calls."""

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Tensor:
        eager = function
        if torch.compiler.is_dynamo_compiling():
            eager = torch.compiler.disable(function)  # type: ignore[no-untyped-call]
        with torch.no_grad():
            return eager(*arguments, **keywords)

    return call


@_unrecorded
def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """As `torch.nn.utils.get_total_norm`. `foreach` changes nothing, since the tensors are always reduced together."""
    tensors, order = [tensors] if isinstance(tensors, Tensor) else list(tensors), float(norm_type)
    if not tensors:
        return torch.tensor(0.0, dtype=dtype)
    given = _TensorList(tensors)
    if dtype is None:
        dtype = given.promoted
    elif dtype not in FLOATS or torch.promote_types(given.promoted, dtype) != dtype:
        raise TypeError(f"dtype must be a float type that holds every {given.promoted}; got {dtype}")
    norms = given.norms(order, computing_type(dtype))
    total: Tensor = _total_kernel(order, dtype, ())(norms, 0.0)[0]
    if error_if_nonfinite:
        _check_finite(total, order)
    return total


@_unrecorded
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """As `torch.nn.utils.clip_grad_norm_`: scales the gradients in place, and returns the norm that they had."""
    is_generator, order = isinstance(parameters, types.GeneratorType), float(norm_type)
    parameters = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if is_generator and not parameters:
        warnings.warn("the generator of parameters yields none, so nothing is clipped", stacklevel=3)
    gradients = [gradient for parameter in parameters if (gradient := parameter.grad) is not None]
    if not gradients:
        return torch.tensor(0.0)
    given = _TensorList(gradients)
    norms = given.norms(order, computing_type(given.promoted))
    results: tuple[Tensor, ...] = _total_kernel(order, given.promoted, given.factors())(norms, float(max_norm))
    total, *coefficients = results
    if error_if_nonfinite:
        _check_finite(total, order)
    given.scale_(coefficients, foreach is None or foreach)
    return total


def _norm(order: float, dtype: torch.dtype) -> _Norm:
    """The norm that is computed in `dtype`."""
    if order in _BUILT_IN_NORMS:
        return _Norm(_BUILT_IN_NORMS[order])
    if order == -math.inf:
        return _Norm("min", lambda x: abs(x.astype(dtype)))
    if order == 0:
        return _Norm("sum", lambda x: x != 0, lambda count: count.astype(dtype))
    return _Norm("sum", lambda x: abs(x.astype(dtype)) ** order, lambda powers: powers ** (1 / order))


@functools.lru_cache(maxsize=64)
def _total_kernel(order: float, dtype: torch.dtype, factors: tuple[_Factor, ...]) -> Compiled:
    """From the tensors' norms and `max_norm`: the total as `dtype`, and the value of each of `factors`."""
    op, term, root = _norm(order, computing_type(dtype))

    def total_and_coefficients(norms: Expr, max_norm: Expr) -> tuple[Expr, ...]:
        reduced = (term(norms) if term else norms).reduce(op)
        total = root(reduced) if root else reduced
        coefficient = expr.minimum(max_norm / (total + _EPSILON), 1)
        return total.astype(dtype), *((part(coefficient) if part else coefficient).astype(own) for own, part in factors)

    return fuse(total_and_coefficients, threads=1)


def _check_finite(total: Tensor, order: float) -> None:
    if not math.isfinite(total.item()):
        raise RuntimeError(
            f"the total norm of order {order} is non-finite, so the gradients cannot be clipped; with "
            "error_if_nonfinite=False they are scaled by it all the same"
        )
