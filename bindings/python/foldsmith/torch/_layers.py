"""Softmax and the norms, with the arguments of their namesakes in `torch` and `torch.nn.functional`."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from foldsmith.torch import _layer_gradients, _operators
from foldsmith.torch._dims import Dims, checked_dims
from foldsmith.torch._dtypes import float_result

_layer_gradients.define_all()

_SINGLE_EPS, _DOUBLE_EPS = torch.finfo(torch.float32).eps, torch.finfo(torch.float64).eps


def softmax(input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.softmax`."""
    dims = _softmax_dims(input, dim)
    return _operators.softmax(as_result_type("softmax", input, dtype), dims)


def log_softmax(input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """As `torch.log_softmax`."""
    dims = _softmax_dims(input, dim)
    return _operators.log_softmax(as_result_type("log_softmax", input, dtype), dims)


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """As `torch.nn.functional.rms_norm`."""
    dims = normalized_dims(input, normalized_shape, weight, None)
    if eps is None:
        eps = _DOUBLE_EPS if input.dtype == torch.float64 else _SINGLE_EPS
    return _operators.rms_norm(as_result_type("rms_norm", input, None), dims, weight, eps)[0]


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """As `torch.nn.functional.layer_norm`."""
    dims = normalized_dims(input, normalized_shape, weight, bias)
    return _operators.layer_norm(as_result_type("layer_norm", input, None), dims, weight, bias, eps)[0]


def _softmax_dims(input: Tensor, dim: int | None) -> Dims:
    if dim is None:
        raise TypeError("dim must be an int; got None")
    return checked_dims(input, dim, empty_is_all=False)


def as_result_type(name: str, input: Tensor, dtype: torch.dtype | None) -> Tensor:
    dtype = float_result(name, input, dtype)
    return input if input.dtype == dtype else input.to(dtype)


def normalized_dims(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None) -> Dims:
    if not isinstance(input, Tensor):
        raise TypeError(f"input must be a Tensor; got {type(input).__name__}")
    if not isinstance(normalized_shape, (tuple, list)):
        raise TypeError(f"normalized_shape must be a sequence of ints; got {type(normalized_shape).__name__}")
    shape, rank = tuple(normalized_shape), len(normalized_shape)
    if rank == 0 or tuple(input.shape)[-rank:] != shape:
        raise ValueError(f"input has shape {list(input.shape)}, whose end is not normalized_shape, {list(shape)}")
    if weight is not None and weight.shape != shape:
        raise ValueError(f"weight has shape {list(weight.shape)}, but normalized_shape is {list(shape)}")
    if bias is not None and bias.shape != shape:
        raise ValueError(f"bias has shape {list(bias.shape)}, but normalized_shape is {list(shape)}")
    return (-1,) if rank == 1 else tuple(range(-rank, 0))
