"""Registers operators with PyTorch's dispatcher, and decides when a call can go around it.

The dispatcher takes far longer to reach a kernel in Python than a small kernel runs. So an operator has three *routes*.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active, _is_torch_function_mode_enabled, _len_torch_dispatch_stack
from torch._C._autograd import _profiler_enabled
from torch.autograd import forward_ad
from torch.compiler import config as compiler_config
from torch.compiler import is_dynamo_compiling
from torch.nn import Parameter

from foldsmith._native import __version__

Function: TypeAlias = Callable[..., Any]

# Straight to the kernel; through autograd alone; through the dispatcher.
DIRECT, RECORDED, DISPATCHED = range(3)

# `torch.library.custom_op` would put several more layers of Python around each call.
_LIBRARY = torch.library.Library("foldsmith", "FRAGMENT")  # type: ignore[no-untyped-call]
_ROUTES: dict[str, list[Function]] = {}
# The compiler keeps backward graphs on disk under a key of the forward graph alone. Without a tag, it would reuse one
# that calls the operators of another version of foldsmith.
compiler_config.cache_key_tag += f" foldsmith {__version__}"
# Recent versions have no TorchScript tracer.
is_jit_tracing = getattr(torch._C, "_is_tracing", lambda: False)


def define(name: str, signature: str, kernel: Function, fake: Function) -> list[Function]:
    """Registers `torch.ops.foldsmith.<name>`, and returns its routes. `fake` gives the results without their data."""
    _LIBRARY.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))  # type: ignore[no-untyped-call]
    for device in ("CPU", "CUDA"):
        _LIBRARY.impl(name, kernel, device)  # type: ignore[no-untyped-call]
    torch.library.register_fake(f"foldsmith::{name}", fake, lib=_LIBRARY)
    operator = getattr(torch.ops.foldsmith, name).default
    _ROUTES[name] = [kernel, operator, operator]
    return _ROUTES[name]


def define_gradient(name: str, save: Function, backward: Function) -> None:
    """`save(ctx, inputs, output)` keeps what `backward` needs."""
    torch.library.register_autograd(f"foldsmith::{name}", backward, setup_context=save, lib=_LIBRARY)
    kernel = _ROUTES[name][DIRECT]

    def forward(ctx: Any, *inputs: object) -> Any:
        output = kernel(*inputs)
        save(ctx, inputs, output)
        return output

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    recorder: Any = type(f"Foldsmith{name.title().replace('_', '')}", (torch.autograd.Function,), members)
    _ROUTES[name][RECORDED] = recorder.apply


def check_one_device(input: Tensor, **others: Tensor | None) -> None:
    """For a fake. A tensor on the meta device brings real ones there too, which must not get an unwritten result."""
    for name, other in others.items():
        if other is not None and other.device != input.device:
            raise ValueError(f"input is on {input.device}, but {name} is on {other.device}")


def route(*tensors: Tensor | None) -> int:
    """The shortest one that hides the call from nothing that should see it."""
    if is_dynamo_compiling():
        return DISPATCHED
    if forward_ad._current_level >= 0:
        _refuse_tangents(tensors)
    if (
        _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or is_jit_tracing()
        or _profiler_enabled()
    ):
        return DISPATCHED
    shortest = DIRECT
    for tensor in tensors:
        if tensor is None:
            continue
        is_plain = type(tensor) is Tensor or type(tensor) is Parameter
        if not is_plain or not (tensor.is_cpu or tensor.is_cuda) or tensor.is_neg() or tensor._is_zerotensor():
            return DISPATCHED
        if tensor.requires_grad and is_grad_enabled():
            shortest = RECORDED
    return shortest


def _refuse_tangents(tensors: tuple[Tensor | None, ...]) -> None:
    """A custom operator would drop them without a word."""
    unpack: Function = forward_ad.unpack_dual
    if any(tensor is not None and unpack(tensor).tangent is not None for tensor in tensors):
        raise NotImplementedError("foldsmith.torch has no forward-mode derivatives; use reverse mode")
