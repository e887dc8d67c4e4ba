"""The gradients of the layers in separate steps, which autograd records for a derivative of higher order."""

from __future__ import annotations

import torch
from torch import Tensor

from foldsmith.torch import _operators
from foldsmith.torch._dims import Dims
from foldsmith.torch._dtypes import widened
from foldsmith.torch._scaling import exponent_limit, exponent_of, power_of_two


def _sum(x: Tensor, dims: Dims) -> Tensor:
    return _operators.sum(x, dims, True, x.dtype)


def _mean(x: Tensor, dims: Dims) -> Tensor:
    return _operators.mean(x, dims, True, x.dtype)


def softmax(y: Tensor, grad: Tensor, dims: Dims) -> Tensor:
    return y * (grad - _sum(grad * y, dims))


def log_softmax(y: Tensor, grad: Tensor, dims: Dims) -> Tensor:
    return grad - y.exp() * _sum(grad, dims)


def cross_entropy(x: Tensor, grad: Tensor, target: Tensor, weight: Tensor | None, dim: int, smoothing: float) -> Tensor:
    """`grad` and `target` have length 1 along `dim`, and `weight` broadcasts to `x`. An ignored target is -1."""
    is_ignored = target < 0
    x = widened(x).masked_fill(is_ignored, 0)
    shares = torch.zeros_like(x).scatter(dim, target.masked_fill(is_ignored, 0), 1 - smoothing)
    shares = (shares + smoothing / max(x.shape[dim], 1)) * (1 if weight is None else weight)
    return widened(grad).masked_fill(is_ignored, 0) * (_operators.softmax(x, (dim,)) * _sum(shares, (dim,)) - shares)


def norm_statistics(
    x: Tensor, dims: Dims, eps: float, mean: Tensor | None, rstd: Tensor
) -> tuple[Tensor | None, Tensor]:
    """Computes `mean` and `rstd` again, since to autograd the saved ones are constants.

    They still tell how to scale `x` so that its squares stay in range.
    """
    exponent = exponent_of(rstd)
    if mean is not None:
        # A row of equal values may be huge though its spread is small.
        exponent = exponent.minimum(exponent_limit(x.dtype) - exponent_of(mean))
    scale = power_of_two(exponent, x.dtype)
    x, scaled_eps = x * scale, eps * scale * scale
    if mean is None:
        return None, (_mean(x * x, dims) + scaled_eps).rsqrt() * scale
    var, mean = _operators.var_mean(x, dims, True, 0.0)
    return mean / scale, (var + scaled_eps).rsqrt() * scale


def normalised(x: Tensor, mean: Tensor | None, rstd: Tensor) -> Tensor:
    """`(x - mean) * rstd`. Where the spread is so large that the difference could overflow, both terms are halved."""
    if mean is None:
        return x * rstd
    is_wide = rstd < 2.0**-100
    factor = 1 - is_wide.to(rstd.dtype) / 2
    return (x * factor - mean * factor) * torch.where(is_wide, rstd * 2, rstd)


def through_statistics(weighted_grad: Tensor, y: Tensor, dims: Dims, *, is_centred: bool) -> Tensor:
    """Takes off the gradient with respect to the normalised `y` what flows back through the input's statistics."""
    centred = weighted_grad - _mean(weighted_grad, dims) if is_centred else weighted_grad
    return centred - y * _mean(weighted_grad * y, dims)
