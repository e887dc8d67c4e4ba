"""The gradients of the reductions.

Their bits must not depend on the threads or the device. So PyTorch is left only operations that are rounded correctly,
which on a GPU excludes a division by a Python number.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foldsmith.torch import _formulas, _operators
from foldsmith.torch._dims import Dims, count, with_dims
from foldsmith.torch._dispatch import define_gradient
from foldsmith.torch._dtypes import widened


def _count_true(mask: Tensor, dims: Dims) -> Tensor:
    return _operators.sum(mask, dims, True, torch.int64)


def _share_among_ties(grad: Tensor, x: Tensor, extreme: Tensor, dims: Dims) -> Tensor:
    is_extreme = x == extreme
    return grad / _count_true(is_extreme, dims) * is_extreme


def _prod(grad: Tensor, x: Tensor, result: Tensor, dims: Dims) -> Tensor:
    """The product of the other elements. Zeros cannot be divided out, so they are counted."""
    is_zero = x == 0
    factors, zeros = x.to(grad.dtype).masked_fill(is_zero, 1), x.to(grad.dtype).masked_fill(~is_zero, 0)
    other_zeros = _count_true(is_zero, dims) - is_zero.long()
    # This is 0, but the second derivative runs through it.
    lone_other_zero = (_operators.sum(zeros, dims, True, grad.dtype) - zeros) * (other_zeros == 1)
    others = _operators.prod(factors, dims, True, grad.dtype) / factors
    return grad * others * lone_other_zero.masked_fill(other_zeros == 0, 1)


_Gradient = Callable[[Tensor, Tensor, Tensor, Dims], Tensor]
_GRADIENTS: dict[str, _Gradient] = {
    "prod": _prod,
    "logsumexp": lambda grad, x, result, dims: grad * _operators.softmax(x.to(grad.dtype), dims),
    "l1": lambda grad, x, result, dims: grad * x.sign(),
    "l2": lambda grad, x, result, dims: grad * (x / result.masked_fill(result == 0, 1)),
    "absmax": lambda grad, x, result, dims: _share_among_ties(grad, x.abs(), result, dims) * x.sign(),
    "amax": _share_among_ties,
    "amin": _share_among_ties,
}


def _define_from_values(name: str, gradient: _Gradient) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[0], output)
        ctx.dims = inputs[1]

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        x, result = ctx.saved_tensors
        grad, result = (widened(with_dims(each, x.shape, ctx.dims)) for each in (grad, result))
        return gradient(grad, x, result, ctx.dims).to(x.dtype), None, None, None

    define_gradient(name, save, backward)


def _define_from_shape(name: str, *, averages: bool) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.shape, ctx.dtype, ctx.dims = inputs[0].shape, inputs[0].dtype, inputs[1]

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        if averages:
            grad = _averaged(grad, count(ctx.shape, ctx.dims))
        return with_dims(grad.to(ctx.dtype), ctx.shape, ctx.dims).expand(ctx.shape), None, None, None

    define_gradient(name, save, backward)


def _averaged(grad: Tensor, elements: int) -> Tensor:
    grad = widened(grad)
    return grad / grad.new_full((), elements)


def _define_spread(name: str, *, is_root: bool) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        x, ctx.dims, _, ctx.correction = inputs
        ctx.save_for_backward(x, output[0] if is_root else None)

    def backward(ctx: Any, grad: Tensor, mean_grad: Tensor) -> tuple[Tensor, None, None, None]:
        x, std = ctx.saved_tensors
        elements, grad = count(x.shape, ctx.dims), widened(grad)
        if is_root:
            grad = grad / (2 * widened(std)).masked_fill(std == 0, math.inf)
        slope = 2 * grad / (grad.new_full((), elements) - ctx.correction).clamp(min=0)
        line = [with_dims(each, x.shape, ctx.dims) for each in (slope, _averaged(mean_grad, elements))]
        return _formulas.evaluate("spread", [x, *line], ctx.dims, x.dtype), None, None, None

    define_gradient(name, save, backward)


def define_all() -> None:
    _define_from_shape("sum", averages=False)
    _define_from_shape("mean", averages=True)
    _define_spread("var_mean", is_root=False)
    _define_spread("std_mean", is_root=True)
    for name, gradient in _GRADIENTS.items():
        _define_from_values(name, gradient)
    # These have none, but their kernels must run below autograd too.
    for name in ("argmax", "argmin", "any", "all"):
        define_gradient(name, lambda ctx, inputs, output: None, lambda ctx, grad: (None,) * 4)
