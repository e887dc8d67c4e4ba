"""The operators of `torch.ops.foldsmith`: for each a schema, a kernel, and the shapes and types of its results."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor, get_num_threads

from foldsmith import _native
from foldsmith.torch._dims import Dims, count, reduced_shape
from foldsmith.torch._dispatch import check_one_device, define
from foldsmith.torch._dtypes import FLOAT8S, computing_type
from foldsmith.torch._formulas import formula

Reduction: TypeAlias = Callable[[Tensor, Dims, bool, torch.dtype], Tensor]
Spread: TypeAlias = Callable[[Tensor, Dims, bool, float], tuple[Tensor, Tensor]]
Softmax: TypeAlias = Callable[[Tensor, Dims], Tensor]
Norm: TypeAlias = Callable[..., tuple[Tensor, ...]]


def _define_reduction(name: str, reducer: str, *, needs_elements: bool = False) -> Reduction:
    reduce = partial(_native.reduction_kernel, reducer)

    def pick_from_elements(input: Tensor, dims: Dims, keepdim: bool, dtype: torch.dtype) -> Any:
        if not input.numel() and not count(input.shape, dims):
            raise IndexError(f"{name} over dims {list(dims)} of shape {list(input.shape)} has no elements to pick from")
        return reduce(input, dims, keepdim, dtype)

    def fake(input: Tensor, dims: Dims, keepdim: bool, dtype: torch.dtype) -> Tensor:
        return input.new_empty(reduced_shape(input.shape, dims, keepdim), dtype=dtype)

    signature = "(Tensor input, int[] dims, bool keepdim, ScalarType dtype) -> Tensor"
    return define(name, signature, pick_from_elements if needs_elements else reduce, fake)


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
pick: Callable[[Tensor, int, Tensor], Tensor] = define(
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
    return define(name, signature, kernel, fake)


var_mean = _define_spread("var_mean", "mean_var")
std_mean = _define_spread("std_mean", "mean_std")


def _define_softmax(name: str, *, logarithms: bool) -> Softmax:
    return define(
        name,
        "(Tensor input, int[] dims) -> Tensor",
        partial(_native.softmax_kernel, logarithms),
        lambda input, dims: input.new_empty(input.shape),
    )


softmax = _define_softmax("softmax", logarithms=False)
log_softmax = _define_softmax("log_softmax", logarithms=True)


def _fake_norm(input: Tensor, dims: Dims, statistics: int, **parameters: Tensor | None) -> tuple[Tensor, ...]:
    check_one_device(input, **parameters)
    shape, dtype = reduced_shape(input.shape, dims, False), computing_type(input.dtype)
    return input.new_empty(input.shape), *(input.new_empty(shape, dtype=dtype) for _ in range(statistics))


rms_norm: Norm = define(
    "rms_norm",
    "(Tensor input, int[] dims, Tensor? weight, float eps) -> (Tensor output, Tensor rstd)",
    _native.rms_norm_kernel,
    lambda input, dims, weight, eps: _fake_norm(input, dims, 1, weight=weight),
)
layer_norm: Norm = define(
    "layer_norm",
    "(Tensor input, int[] dims, Tensor? weight, Tensor? bias, float eps) -> (Tensor output, Tensor mean, Tensor rstd)",
    _native.layer_norm_kernel,
    lambda input, dims, weight, bias, eps: _fake_norm(input, dims, 2, weight=weight, bias=bias),
)
# An RMS norm that multiplies by `offset + weight`.
offset_rms_norm: Norm = define(
    "offset_rms_norm",
    "(Tensor input, int[] dims, Tensor weight, float offset, float eps) -> (Tensor output, Tensor rstd)",
    lambda input, dims, weight, offset, eps: formula("offset_rms_norm", dims, input.dtype, computing_type(input.dtype))(
        input, weight, offset, eps
    ),
    lambda input, dims, weight, offset, eps: _fake_norm(input, dims, 1, weight=weight),
)
