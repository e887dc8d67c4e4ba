"""Registers operators with PyTorch's dispatcher. `src/operators/` has their native side."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.compiler import config as compiler_config
from torch.compiler import is_dynamo_compiling

from foldsmith._native import Kernel, Operator, __version__

Function: TypeAlias = Callable[..., Any]

# `torch.library.custom_op` would put several layers of Python around each call.
_LIBRARY: Any = torch.library.Library("foldsmith", "FRAGMENT")  # type: ignore[no-untyped-call]
_OPERATORS: dict[str, Operator] = {}
_DEVICES = ("CPU", "CUDA")
# The compiler keeps backward graphs on disk under a key of the forward graph alone. Without a tag, it would reuse one
# that calls the operators of another version of foldsmith.
compiler_config.cache_key_tag += f" foldsmith {__version__}"


def define(name: str, signature: str, kernel: Function, fake: Function) -> Function:
    """Registers `torch.ops.foldsmith.<name>`, and returns a function for it. `fake` gives results without their data."""
    _LIBRARY.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
    overload = getattr(torch.ops.foldsmith, name).default
    operator = _OPERATORS[name] = Operator(Kernel(kernel), overload)
    for device in _DEVICES:
        _LIBRARY.impl(name, operator.kernel, device)
    torch.library.register_fake(overload, fake, lib=_LIBRARY)

    def call(*arguments: object) -> Any:
        # The compiler cannot look into native code.
        return overload(*arguments) if is_dynamo_compiling() else operator(*arguments)

    return call


def define_gradient(name: str, save: Function, backward: Function) -> None:
    """`save(ctx, inputs, output)` keeps what `backward` needs."""
    operator = _OPERATORS[name]
    kernel = operator.kernel

    def forward(ctx: Any, *inputs: object) -> Any:
        output = kernel(*inputs)
        save(ctx, inputs, output)
        return output

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    recorder: Any = type(f"Foldsmith{name.title().replace('_', '')}", (torch.autograd.Function,), members)
    operator.record_with(recorder.apply)
    torch.library.register_autograd(f"foldsmith::{name}", backward, setup_context=save, lib=_LIBRARY)
    for device in _DEVICES:
        general: Any = torch.library.get_kernel(f"foldsmith::{name}", f"Autograd{device}")
        _LIBRARY.impl(
            name, partial(operator.autograd_kernel, general.call_boxed), f"Autograd{device}", with_keyset=True
        )


def check_one_device(input: Tensor, **others: Tensor | None) -> None:
    """For a fake. A tensor on the meta device brings real ones there too, which must not get an unwritten result."""
    for name, other in others.items():
        if other is not None and other.device != input.device:
            raise ValueError(f"input is on {input.device}, but {name} is on {other.device}")
