"""What a swapped module runs. Each function returns None for a call that the module's own `forward` must take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from foldsmith.torch import _layers, _operators
from foldsmith.torch._dispatch import Function
from foldsmith.torch._dtypes import FLOATS
from foldsmith.torch._recognition import Coverage

# Recent versions have no TorchScript tracer.
_is_jit_tracing = getattr(torch._C, "_is_tracing", lambda: False)


def can_take(x: object) -> bool:
    """Whether foldsmith has kernels for this input, and whoever records the call can use its operators."""
    if not isinstance(x, Tensor) or x.dtype not in FLOATS or x.is_nested or x.layout != torch.strided:
        return False
    # The last question is slow, so it is asked only during a trace.
    is_for_onnx = (torch.compiler.is_exporting() or _is_jit_tracing()) and torch.onnx.is_in_onnx_export()
    return (x.is_cpu or x.is_cuda) and not is_for_onnx


def layer_norm(module: nn.LayerNorm, x: Tensor) -> Tensor | None:
    return _apply(_layers.layer_norm, x, module.normalized_shape, (module.weight, module.bias), module.eps)


def rms_norm(module: nn.RMSNorm, x: Tensor) -> Tensor | None:
    return _apply(_layers.rms_norm, x, module.normalized_shape, (module.weight,), module.eps)


def traced_rms_norm(coverage: Coverage) -> Function:
    """Unlike PyTorch's, such a module's result may have another type than its input."""
    eps_name, offset, width, cases, ranks, is_cpu_only, settings = coverage
    result_types = dict(cases)

    def without_autocast(x: Tensor, normalized_shape: Sequence[int], weight: Tensor, eps: float) -> Tensor:
        if offset:
            return _operators.offset_rms_norm(x, (-1,), weight, offset, eps)[0]
        return _operators.rms_norm(x, (-1,), weight, eps)[0]

    def run(module: Any, x: Tensor) -> Tensor | None:
        weight = module.weight
        if weight is None or weight.shape != (width,) or x.ndim == 0 or x.shape[-1] != width:
            return None
        if (ranks is not None and x.ndim not in ranks) or (is_cpu_only and not x.is_cpu):
            return None
        for name, value in settings:
            if getattr(module, name, None) != value:
                return None
        device = "cuda" if x.is_cuda else "cpu"
        dtype = result_types.get((x.dtype, weight.dtype, device if torch.is_autocast_enabled(device) else None))
        if dtype is None:
            return None
        if dtype != x.dtype:
            x = x.to(torch.promote_types(x.dtype, dtype))
        y = _apply(without_autocast, x, (width,), (weight,), getattr(module, eps_name))
        return y if y is None or y.dtype == dtype else y.to(dtype)

    return run


def _apply(norm: Function, x: Tensor, shape: Sequence[int], parameters: Sequence[Any], eps: object) -> Tensor | None:
    # Importing `DTensor` to ask for it by name would slow down the start of every program.
    if hasattr(x, "device_mesh"):
        return _apply_to_shards(norm, x, shape, parameters, eps)
    result: Tensor = norm(x, shape, *parameters, eps)
    return result


def _apply_to_shards(
    norm: Function, x: Any, shape: Sequence[int], parameters: Sequence[Any], eps: object
) -> Tensor | None:
    """Normalises a `DTensor` where it lies, if each process holds whole rows and whole parameters."""
    from torch.distributed.tensor import DTensor, Partial, Replicate

    mesh, leading_dims = x.device_mesh, range(x.ndim - len(shape))
    if not all(each.is_replicate() or any(each.is_shard(dim) for dim in leading_dims) for each in x.placements):
        return None
    replicated = (Replicate(),) * mesh.ndim
    for each in parameters:
        if each is not None and not (
            isinstance(each, DTensor) and each.device_mesh == mesh and each.placements == replicated
        ):
            return None
    # A process's rows give only their part of a parameter's gradient.
    partial = [Replicate() if each.is_replicate() else Partial() for each in x.placements]
    local_parameters = [None if each is None else each.to_local(grad_placements=partial) for each in parameters]
    y = norm(x.to_local(), shape, *local_parameters, eps)
    strides = torch.empty(x.shape, device="meta").stride()
    return DTensor.from_local(y, mesh, x.placements, shape=x.shape, stride=strides)
