"""The reductions, with the arguments of their namesakes in `torch`."""

from __future__ import annotations

import math
from typing import overload

import torch
from torch import Tensor

from foldsmith.torch import _operators, _reduction_gradients
from foldsmith.torch._dims import Dim, Dims, checked_dims
from foldsmith.torch._dtypes import FLOATS, converted, float_result

_reduction_gradients.define_all()


def sum(input: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.sum`."""
    dims = checked_dims(input, dim)
    dtype = dtype or _total_type("sum", input)
    return _operators.sum(converted(input, dtype), dims, keepdim, dtype)


def prod(input: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.prod`, and over several dimensions too."""
    dims = checked_dims(input, dim)
    dtype = dtype or _total_type("prod", input)
    return _operators.prod(converted(input, dtype), dims, keepdim, dtype)


def _total_type(name: str, input: Tensor) -> torch.dtype:
    dtype = input.dtype
    return float_result(name, input) if dtype.is_floating_point or dtype.is_complex else torch.int64


def mean(input: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.mean`."""
    dims = checked_dims(input, dim)
    dtype = float_result("mean", input, dtype)
    return _operators.mean(converted(input, dtype), dims, keepdim, dtype)


def nansum(input: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.nansum`."""
    dims = checked_dims(input, dim)
    dtype = dtype or _total_type("nansum", input)
    if input.is_floating_point() and dtype not in FLOATS:
        # After the conversion, a NaN could no longer be told from a number.
        input = input.masked_fill(input.isnan(), 0)
    return _operators.nansum(converted(input, dtype), dims, keepdim, dtype)


def nanmean(input: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.nanmean`."""
    dims = checked_dims(input, dim)
    dtype = float_result("nanmean", input, dtype)
    return _operators.nanmean(converted(input, dtype), dims, keepdim, dtype)


def logsumexp(input: Tensor, dim: Dim, keepdim: bool = False) -> Tensor:
    """As `torch.logsumexp`."""
    dims = checked_dims(input, dim)
    is_integer = not input.dtype.is_floating_point and not input.dtype.is_complex
    dtype = float_result("logsumexp", input, torch.get_default_dtype() if is_integer else None)
    return _operators.logsumexp(converted(input, dtype), dims, keepdim, dtype)


def vector_norm(
    x: Tensor, ord: float = 2, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Tensor:
    """As `torch.linalg.vector_norm`, for an `ord` of 1, 2 or inf."""
    dims = checked_dims(x, dim)
    if ord not in (1, 2, math.inf):
        raise ValueError(f"ord must be 1, 2 or inf; got {ord!r}")
    float_result("vector_norm", x)
    dtype = float_result("vector_norm", x, dtype)
    operator = _operators.l2 if ord == 2 else _operators.l1 if ord == 1 else _operators.absmax
    return operator(converted(x, dtype), dims, keepdim, dtype)


def amax(input: Tensor, dim: Dim = (), keepdim: bool = False) -> Tensor:
    """As `torch.amax`."""
    return _operators.amax(input, checked_dims(input, dim), keepdim, input.dtype)


def amin(input: Tensor, dim: Dim = (), keepdim: bool = False) -> Tensor:
    """As `torch.amin`."""
    return _operators.amin(input, checked_dims(input, dim), keepdim, input.dtype)


def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """As `torch.argmax`."""
    return _operators.argmax(input, checked_dims(input, dim), keepdim, torch.int64)


def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """As `torch.argmin`."""
    return _operators.argmin(input, checked_dims(input, dim), keepdim, torch.int64)


@overload
def max(input: Tensor) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> torch.return_types.max: ...
def max(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | torch.return_types.max:
    """As `torch.max` of one tensor: its largest element, or `(values, indices)` along `dim`."""
    if dim is None:
        return amax(input, None, keepdim)
    return torch.return_types.max(_pick(_operators.argmax, input, dim, keepdim))


@overload
def min(input: Tensor) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> torch.return_types.min: ...
def min(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor | torch.return_types.min:
    """As `torch.min` of one tensor: its smallest element, or `(values, indices)` along `dim`."""
    if dim is None:
        return amin(input, None, keepdim)
    return torch.return_types.min(_pick(_operators.argmin, input, dim, keepdim))


def _pick(find: _operators.Reduction, input: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
    indices = find(input, checked_dims(input, [dim]), True, torch.int64)
    values = _operators.pick(input, dim, indices)
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))


def any(input: Tensor, dim: Dim = None, keepdim: bool = False) -> Tensor:
    """As `torch.any`."""
    return _operators.any(input, checked_dims(input, dim, empty_is_all=False), keepdim, _truth_type(input))


def all(input: Tensor, dim: Dim = None, keepdim: bool = False) -> Tensor:
    """As `torch.all`."""
    return _operators.all(input, checked_dims(input, dim, empty_is_all=False), keepdim, _truth_type(input))


def _truth_type(input: Tensor) -> torch.dtype:
    return torch.uint8 if input.dtype == torch.uint8 else torch.bool


def var(
    input: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """As `torch.var`."""
    dims, correction = _spread_arguments("var", input, dim, unbiased, correction)
    return _operators.var_mean(input, dims, keepdim, correction)[0]


def std(
    input: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """As `torch.std`."""
    dims, correction = _spread_arguments("std", input, dim, unbiased, correction)
    return _operators.std_mean(input, dims, keepdim, correction)[0]


def var_mean(
    input: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """As `torch.var_mean`."""
    dims, correction = _spread_arguments("var_mean", input, dim, unbiased, correction)
    return _operators.var_mean(input, dims, keepdim, correction)


def std_mean(
    input: Tensor,
    dim: Dim = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """As `torch.std_mean`."""
    dims, correction = _spread_arguments("std_mean", input, dim, unbiased, correction)
    return _operators.std_mean(input, dims, keepdim, correction)


def _spread_arguments(
    name: str, input: Tensor, dim: Dim, unbiased: bool | None, correction: float | None
) -> tuple[Dims, float]:
    # PyTorch also takes `var(input, unbiased)`.
    if isinstance(dim, bool) and unbiased is None:
        dim, unbiased = None, dim
    dims = checked_dims(input, dim)
    float_result(name, input)
    if correction is None:
        return dims, 1.0 if unbiased is None or unbiased else 0.0
    if unbiased is not None:
        raise TypeError(f"{name} takes either unbiased or correction, not both")
    return dims, float(correction)
