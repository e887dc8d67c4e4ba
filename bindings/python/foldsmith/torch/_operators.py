"""The operators of `torch.ops.foldsmith`: for each a schema, a kernel, and the shapes and types of its results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor, get_num_threads

from foldsmith import _native
from foldsmith.torch._dims import Dims, count, reduced_shape
from foldsmith.torch._dispatch import DIRECT, Function, check_one_device, define, route
from foldsmith.torch._dtypes import FLOAT8S, computing_type
from foldsmith.torch._formulas import formula

Reduction: TypeAlias = Callable[[Tensor, Dims, bool, torch.dtype], Tensor]
Spread: TypeAlias = Callable[[Tensor, Dims, bool, float], tuple[Tensor, Tensor]]
Softmax: TypeAlias = Callable[[Tensor, Dims], Tensor]


def _define_unary(name: str, signature: str, kernel: Function, fake: Function) -> Function:
    """An operator of one tensor, behind a function that takes the shortest route."""
    routes = define(name, signature, kernel, fake)

    def call(input: Tensor, *options: object) -> Any:
        return routes[route(input)](input, *options)

    return call


def _define_reduction(name: str, reducer: str, *, needs_elements: bool = False) -> Reduction:
    def kernel(input: Tensor, dims: Dims, keepdim: bool, dtype: torch.dtype) -> Any:
        if needs_elements and not input.numel() and not count(input.shape, dims):
            raise IndexError(f"{name} over dims {list(dims)} of shape {list(input.shape)} has no elements to pick from")
        # A named type takes time to read, and a float's own is its default here.
        named = None if dtype is input.dtype and dtype.is_floating_point else dtype
        return _native.reduce(input, reducer, dims, keepdims=keepdim, dtype=named, threads=get_num_threads())

    def fake(input: Tensor, dims: Dims, keepdim: bool, dtype: torch.dtype) -> Tensor:
        return input.new_empty(reduced_shape(input.shape, dims, keepdim), dtype=dtype)

    return _define_unary(name, "(Tensor input, int[] dims, bool keepdim, ScalarType dtype) -> Tensor", kernel, fake)


sum = _define_reduction("sum", "sum")
mean = _define_reduction("mean", "mean")
prod = _define_reduction("prod", "prod")
nansum = _define_reduction("nansum", "nansum")
nanmean = _define_reduction("nanmean", "nanmean")
logsumexp = _define_reduction("logsumexp", "logsumexp")
l1 = _define_reduction("l1", "l1")
l2 = _define_reduction("l2", "l2")
absmax = _define_reduction("absmax", "absmax", needs_elements=True)
amax = _define_reduction("amax", "max", needs_elements=True)
amin = _define_reduction("amin", "min", needs_elements=True)
argmax = _define_reduction("argmax", "argmax", needs_elements=True)
argmin = _define_reduction("argmin", "argmin", needs_elements=True)
any = _define_reduction("any", "any")
all = _define_reduction("all", "all")


def _gather(input: Tensor, dim: int, indices: Tensor) -> Tensor:
    if input.dtype in FLOAT8S:  # PyTorch gathers these only as bytes.
        return _gather(input.view(torch.uint8), dim, indices).view(input.dtype)
    return input.gather(dim, indices).contiguous()


# This is `torch.gather` of one element from each row. PyTorch's gradient of that would fill an array and then scatter.
pick: Callable[[Tensor, int, Tensor], Tensor] = _define_unary(
    "_pick",
    "(Tensor input, int dim, Tensor indices) -> Tensor",
    _gather,
    lambda input, dim, indices: input.new_empty(indices.shape),
)


def _define_spread(name: str, reducer: Literal["mean_var", "mean_std"]) -> Spread:
    def kernel(input: Tensor, dims: Dims, keepdim: bool, correction: float) -> Any:
        threads = get_num_threads()
        return _native.reduce(input, reducer, dims, keepdims=keepdim, correction=correction, threads=threads)[::-1]

    def fake(input: Tensor, dims: Dims, keepdim: bool, correction: float) -> tuple[Tensor, Tensor]:
        shape = reduced_shape(input.shape, dims, keepdim)
        dtype = torch.float32 if input.dtype in FLOAT8S else input.dtype
        return input.new_empty(shape, dtype=dtype), input.new_empty(shape, dtype=dtype)

    signature = "(Tensor input, int[] dims, bool keepdim, float correction) -> (Tensor, Tensor)"
    return _define_unary(name, signature, kernel, fake)


var_mean = _define_spread("var_mean", "mean_var")
std_mean = _define_spread("std_mean", "mean_std")


def _define_softmax(name: str, native: Function) -> Softmax:
    return _define_unary(
        name,
        "(Tensor input, int[] dims) -> Tensor",
        lambda input, dims: native(input, dims, threads=get_num_threads()),
        lambda input, dims: input.new_empty(input.shape),
    )


softmax = _define_softmax("softmax", _native.softmax)
log_softmax = _define_softmax("log_softmax", _native.log_softmax)


def _fake_norm(input: Tensor, dims: Dims, statistics: int, **parameters: Tensor | None) -> tuple[Tensor, ...]:
    check_one_device(input, **parameters)
    shape, dtype = reduced_shape(input.shape, dims, False), computing_type(input.dtype)
    return input.new_empty(input.shape), *(input.new_empty(shape, dtype=dtype) for _ in range(statistics))


_RMS_NORM_ROUTES = define(
    "rms_norm",
    "(Tensor input, int[] dims, Tensor? weight, float eps) -> (Tensor output, Tensor rstd)",
    lambda input, dims, weight, eps: _native.rms_norm(
        input, weight, eps, axis=dims, return_stats=True, threads=get_num_threads()
    ),
    lambda input, dims, weight, eps: _fake_norm(input, dims, 1, weight=weight),
)
_LAYER_NORM_ROUTES = define(
    "layer_norm",
    "(Tensor input, int[] dims, Tensor? weight, Tensor? bias, float eps) -> (Tensor output, Tensor mean, Tensor rstd)",
    lambda input, dims, weight, bias, eps: _native.layer_norm(
        input, weight, bias, eps, axis=dims, return_stats=True, threads=get_num_threads()
    ),
    lambda input, dims, weight, bias, eps: _fake_norm(input, dims, 2, weight=weight, bias=bias),
)
_OFFSET_RMS_NORM_ROUTES = define(
    "offset_rms_norm",
    "(Tensor input, int[] dims, Tensor weight, float offset, float eps) -> (Tensor output, Tensor rstd)",
    lambda input, dims, weight, offset, eps: formula("offset_rms_norm", dims, input.dtype, computing_type(input.dtype))(
        input, weight, offset, eps
    ),
    lambda input, dims, weight, offset, eps: _fake_norm(input, dims, 1, weight=weight),
)


# Only a gradient needs the statistics, so a direct call leaves them out.
def rms_norm(input: Tensor, dims: Dims, weight: Tensor | None, eps: float) -> Tensor:
    output: Tensor = (
        _native.rms_norm(input, weight, eps, axis=dims, threads=get_num_threads())
        if (shortest := route(input, weight)) == DIRECT
        else _RMS_NORM_ROUTES[shortest](input, dims, weight, eps)[0]
    )
    return output


def offset_rms_norm(input: Tensor, dims: Dims, weight: Tensor, offset: float, eps: float) -> Tensor:
    """An RMS norm that multiplies by `offset + weight`."""
    output: Tensor = (
        formula("offset_rms_norm", dims, input.dtype)(input, weight, offset, eps)
        if (shortest := route(input, weight)) == DIRECT
        else _OFFSET_RMS_NORM_ROUTES[shortest](input, dims, weight, offset, eps)
    )[0]
    return output


def layer_norm(input: Tensor, dims: Dims, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    output: Tensor = (
        _native.layer_norm(input, weight, bias, eps, axis=dims, threads=get_num_threads())
        if (shortest := route(input, weight, bias)) == DIRECT
        else _LAYER_NORM_ROUTES[shortest](input, dims, weight, bias, eps)[0]
    )
    return output
