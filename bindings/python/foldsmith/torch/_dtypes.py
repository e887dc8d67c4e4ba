"""PyTorch's rules for the types of results."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, *HALVES, torch.float64)
FLOAT8S = (torch.float8_e4m3fn, torch.float8_e5m2)
_COMPUTED_IN_FLOAT32 = (*HALVES, *FLOAT8S)

_ATEN_NAMES = {
    "sum": "sum.dim_IntList",
    "mean": "mean.dim",
    "prod": "prod.dim_int",
    "logsumexp": "logsumexp",
    "vector_norm": "linalg_vector_norm",
    "softmax": "softmax.int",
    "log_softmax": "log_softmax.int",
    "rms_norm": "rms_norm",
    "layer_norm": "layer_norm",
    "group_norm": "group_norm",
    "cross_entropy": "nll_loss",
}
# Autocast runs these in float32 or leaves them alone. Which, depends on the device and on PyTorch's version.
_AUTOCAST_DEVICES = {
    name: tuple(
        device
        for device in ("cpu", "cuda")
        if torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{aten_name}", f"Autocast{device.upper()}")
    )
    for name, aten_name in _ATEN_NAMES.items()
}


def float_result(name: str, input: Tensor, dtype: torch.dtype | None = None) -> torch.dtype:
    """`dtype`, or else the type that PyTorch's function of this name gives. A float8, which it refuses, gives float32."""
    if dtype is None:
        dtype = input.dtype
        if dtype in HALVES:
            device = "cuda" if input.is_cuda else "cpu"
            if device in _AUTOCAST_DEVICES.get(name, ()) and torch.is_autocast_enabled(device):
                return torch.float32
        elif dtype in FLOAT8S:
            return torch.float32
    if dtype not in FLOATS:
        raise TypeError(f"{name} works in float16, bfloat16, float32 or float64; got {dtype}")
    return dtype


def of_one_float_type(name: str, **tensors: Tensor | None) -> Any:
    """The operands of a product, in the type that autocast chooses for products. An absent one stays None."""
    dtype = None
    for own, tensor in tensors.items():
        if tensor is None:
            continue
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{own} must be a Tensor; got {type(tensor).__name__}")
        if torch._C._is_any_autocast_enabled():
            tensor = tensors[own] = _autocast(tensor)
        dtype = dtype or tensor.dtype
        if tensor.dtype is not dtype or dtype not in FLOATS:
            found = ", ".join(f"{own} is {each.dtype}" for own, each in tensors.items() if isinstance(each, Tensor))
            raise TypeError(f"{name} works in one of float16, bfloat16, float32 and float64; {found}")
    return tensors.values()


def _autocast(tensor: Tensor) -> Tensor:
    device = "cuda" if tensor.is_cuda else "cpu"
    is_cast = tensor.dtype in (torch.float32, *HALVES) and torch.is_autocast_enabled(device)
    return tensor.to(torch.get_autocast_dtype(device)) if is_cast else tensor


def converted(input: Tensor, dtype: torch.dtype) -> Tensor:
    """PyTorch converts the elements to `dtype` before it reduces them. A kernel does that itself if nothing is lost."""
    own = input.dtype
    if own == dtype:
        return input
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype must be a torch.dtype; got {dtype!r}")
    if own in FLOATS:
        is_exact = dtype == torch.float64 or (dtype == torch.float32 and own in HALVES)
    elif own in FLOAT8S:
        # A backward pass with `create_graph` needs PyTorch's arithmetic, which these types lack.
        is_exact = dtype in (torch.float32, torch.float64) and not input.requires_grad
    else:
        is_exact = dtype == torch.int64 and not own.is_floating_point and not own.is_complex
    return input if is_exact else input.to(dtype)


def computing_type(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in _COMPUTED_IN_FLOAT32 else dtype


def widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in _COMPUTED_IN_FLOAT32 else tensor
