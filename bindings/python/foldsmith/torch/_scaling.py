"""Scaling by powers of two, which keeps a gradient's intermediate values in range and changes none of its bits."""

from __future__ import annotations

import torch
from torch import Tensor

from foldsmith.torch._dims import Dims, with_dims
from foldsmith.torch._dtypes import computing_type
from foldsmith.torch._formulas import gradients

# For each type: the integer type of the same width, the bits of the fraction, and the bias of the exponent.
_ENCODINGS = {torch.float32: (torch.int32, 23, 127), torch.float64: (torch.int64, 52, 1023)}


def exponent_limit(dtype: torch.dtype) -> int:
    """The largest `e` for which `2 ** e` and `2 ** -e` are both normal numbers."""
    return _ENCODINGS[dtype][2] - 1


def exponent_of(x: Tensor) -> Tensor:
    """The `e` for which `x / 2 ** e` has a magnitude in [0.5, 1). It is 0 for zeros, infinities and NaN."""
    return torch.frexp(x.detach().nan_to_num(0, 0, 0)).exponent


def power_of_two(exponent: Tensor, dtype: torch.dtype) -> Tensor:
    """`2 ** exponent`, clamped to `exponent_limit`. It is built from bits, since `pow` is not exact on every device."""
    integers, fraction_bits, bias = _ENCODINGS[dtype]
    limit = exponent_limit(dtype)
    return ((exponent.clamp(-limit, limit).to(integers) + bias) << fraction_bits).view(dtype)


def times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    """`x * 2 ** exponent`, in two steps, since the power alone may be out of range."""
    half = exponent >> 1
    return x * power_of_two(half, x.dtype) * power_of_two(exponent - half, x.dtype)


def normalising_scale(x: Tensor, dims: Dims) -> Tensor:
    """For each row, a power of two that brings its largest magnitude close to 1."""
    dtype = computing_type(x.dtype)
    (largest,) = gradients("largest", [x.detach()], (), dims, None, dtype)
    return power_of_two(-exponent_of(with_dims(largest, x.shape, dims)), dtype)
