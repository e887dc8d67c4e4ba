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
from foldsmith.torch._prod_gradient import prod_gradient


def _share_among_ties(grad: Tensor, x: Tensor, extreme: Tensor, dims: Dims) -> Tensor:
    # A NaN wins, so any NaN is its row's extreme.
    is_extreme = (x == extreme) | x.isnan()
    share = grad / _operators.sum(is_extreme, dims, True, torch.int64)
    # The other elements get a zero of the share's sign, even if the share is not finite.
    return torch.where(is_extreme, share, share.detach().nan_to_num(0, 0, 0) * 0)


def _logsumexp(grad: Tensor, x: Tensor, result: Tensor, dims: Dims) -> Tensor:
    # Softmax makes a whole row NaN if it holds +inf, but its other elements have no effect on the result.
    has_no_effect = (result == math.inf) & (x != math.inf)
    return grad * _operators.softmax(x.to(grad.dtype), dims).masked_fill(has_no_effect, 0)


def _l2(grad: Tensor, x: Tensor, result: Tensor, dims: Dims) -> Tensor:
    scale = _formulas.normalising_scale(x, dims).to(grad.dtype)
    saved = result.masked_fill(~_is_normal(result), 0) * scale
    return _formulas.evaluate("l2", [x, grad, scale, saved], dims, grad.dtype)


def _is_normal(result: Tensor) -> Tensor:
    """Whether a result that cannot be negative kept its precision: it did not overflow or underflow its type."""
    return (result >= torch.finfo(result.dtype).smallest_normal) & (result < math.inf)


_Gradient = Callable[[Tensor, Tensor, Tensor, Dims], Tensor]
_GRADIENTS: dict[str, _Gradient] = {
    "prod": lambda grad, x, result, dims: prod_gradient(grad, x, dims),
    "logsumexp": _logsumexp,
    "l1": lambda grad, x, result, dims: grad * x.sign(),
    "l2": _l2,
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
        grad, result = (with_dims(each, x.shape, ctx.dims) for each in (grad, result))
        return gradient(widened(grad), x, result, ctx.dims).to(x.dtype), None, None, None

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
        # An unused result must add nothing, and zero times its derivative can be NaN.
        ctx.set_materialize_grads(False)

    def backward(ctx: Any, grad: Tensor | None, mean_grad: Tensor | None) -> tuple[Tensor | None, None, None, None]:
        x, std = ctx.saved_tensors
        dims, elements = ctx.dims, count(x.shape, ctx.dims)
        offset = None if mean_grad is None else with_dims(_averaged(mean_grad, elements), x.shape, dims)
        if grad is None:
            return None if offset is None else offset.to(x.dtype).expand(x.shape), None, None, None

        # The deviations from the mean are those of `x * scale`, so that neither they nor the mean leave the range.
        grad, scale = with_dims(widened(grad), x.shape, dims), _formulas.normalising_scale(x, dims)
        if is_root:
            std = _scaled_std(x, scale, with_dims(std, x.shape, dims), dims, ctx.correction)
            grad = (grad / (2 * std).masked_fill(std == 0, 1)).masked_fill(std == 0, 0)
        slope = 2 * grad / (grad.new_full((), elements) - ctx.correction).clamp(min=0)
        # The gradient of a variance grows with `x`, and that of its root does not.
        unit = grad.new_ones(()) if is_root else scale.reciprocal()
        operands = [x, scale, slope, unit, grad.new_zeros(()) if offset is None else offset]
        return _formulas.evaluate("spread", operands, dims, x.dtype), None, None, None

    define_gradient(name, save, backward)


def _scaled_std(x: Tensor, scale: Tensor, std: Tensor, dims: Dims, correction: float) -> Tensor:
    """The standard deviation of `x * scale`, even where `std`, that of `x`, was lost to the range of its type."""
    recomputed, _ = _operators.std_mean(x * scale, dims, True, correction)
    return torch.where(_is_normal(std), std * scale, recomputed)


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
