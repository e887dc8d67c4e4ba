"""The gradients of the reductions in separate steps, which autograd records for a derivative of higher order."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Size, Tensor

from foldsmith.torch import _operators
from foldsmith.torch._dims import Dims, count, with_dims
from foldsmith.torch._dtypes import widened
from foldsmith.torch._prod_gradient import prod_gradient
from foldsmith.torch._scaling import normalising_scale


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
    scale = normalising_scale(x, dims).to(grad.dtype)
    x = x * scale
    norm = _scaled_result_or(_operators.l2(x, dims, True, x.dtype), result, scale)
    return grad * (x / norm.masked_fill(norm == 0, 1))


def _scaled_result_or(recomputed: Tensor, result: Tensor, scale: Tensor) -> Tensor:
    """`result * scale`, unless the result, which cannot be negative, overflowed or underflowed its type."""
    is_normal = (result >= torch.finfo(result.dtype).smallest_normal) & (result < math.inf)
    return torch.where(is_normal, result * scale, recomputed)


# Each takes the result's gradient, the input and the result. The first and the last keep the reduced dimensions.
FROM_VALUES: dict[str, Callable[[Tensor, Tensor, Tensor, Dims], Tensor]] = {
    "prod": lambda grad, x, result, dims: prod_gradient(grad, x, dims),
    "logsumexp": _logsumexp,
    "l1": lambda grad, x, result, dims: grad * x.sign(),
    "l2": _l2,
    "absmax": lambda grad, x, result, dims: _share_among_ties(grad, x.abs(), result, dims) * x.sign(),
    "amax": _share_among_ties,
    "amin": _share_among_ties,
}


def skipping_nan(grad: Tensor, x: Tensor, dims: Dims, *, averages: bool) -> Tensor:
    is_nan, grad = x.isnan(), with_dims(widened(grad), x.shape, dims)
    if averages:
        grad = grad / _operators.sum(~is_nan, dims, True, torch.int64).clamp(min=1)
    return torch.where(is_nan, 0, grad)


def averaged(grad: Tensor, shape: Size, dims: Dims) -> Tensor:
    grad = widened(grad)
    # On a GPU, PyTorch does not round a division by a Python number correctly.
    return grad / grad.new_full((), count(shape, dims))


def spread(
    grad: Tensor, mean_grad: Tensor | None, x: Tensor, std: Tensor | None, dims: Dims, correction: float
) -> Tensor:
    """The gradient of a variance, or given `std` of its root, plus that of the mean."""
    # The deviations from the mean are those of `x * scale`, so that neither they nor the mean leave the range.
    grad, scale = with_dims(widened(grad), x.shape, dims), normalising_scale(x, dims)
    x = x * scale
    if std is not None:
        recomputed, _ = _operators.std_mean(x, dims, True, correction)
        std = _scaled_result_or(recomputed, with_dims(std, x.shape, dims), scale)
        grad = (grad / (2 * std).masked_fill(std == 0, 1)).masked_fill(std == 0, 0)
    slope = 2 * grad / (grad.new_full((), count(x.shape, dims)) - correction).clamp(min=0)
    x_grad = (x - _operators.mean(x, dims, True, x.dtype)) * slope
    if std is None:
        # The gradient of a variance grows with `x`, and that of its root does not.
        x_grad = x_grad * scale.reciprocal()
    return x_grad if mean_grad is None else x_grad + with_dims(averaged(mean_grad, x.shape, dims), x.shape, dims)
