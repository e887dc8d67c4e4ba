"""Makes a model's norm modules run on foldsmith."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor, nn

from foldsmith.torch import _layers, _operators
from foldsmith.torch._dispatch import Function
from foldsmith.torch._probe import recognise_rms_norm


def swap_norms(model: nn.Module) -> list[str]:
    """Makes the norm modules in `model` run on foldsmith, in place, and returns their names.

    Those are each `nn.LayerNorm` and `nn.RMSNorm`, and each module of another class that proves to be a plain RMS norm,
    as Llama's is. A module keeps its parameters and hooks, and its class becomes a subclass of what it was.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module; got {type(model).__name__}")
    names = []
    for name, module in model.named_modules():
        if (forward := _choose_forward(module)) is not None:
            module.__class__ = _subclass(module.__class__, forward)
            names.append(name)
    return names


def _choose_forward(module: Any) -> Function | None:
    # An instance's own `forward`, as offloading libraries install, would hide that of any class.
    if "forward" in vars(module) or type(module).forward is _own_rms_norm:
        return None
    if type(module) is nn.LayerNorm:
        return _layer_norm
    if type(module) is nn.RMSNorm:
        return _rms_norm
    if (recognised := recognise_rms_norm(module)) is not None:
        module._foldsmith_eps_name, module._foldsmith_result_types = recognised
        return _own_rms_norm
    return None


def _layer_norm(self: nn.LayerNorm, input: Tensor) -> Tensor:
    return _layers.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


def _rms_norm(self: nn.RMSNorm, x: Tensor) -> Tensor:
    return _layers.rms_norm(x, self.normalized_shape, self.weight, self.eps)


def _own_rms_norm(self: Any, hidden_states: Tensor) -> Tensor:
    """Unlike PyTorch's, such a module's result may take the weight's type, and autocast leaves it alone."""
    x, weight, eps = hidden_states, self.weight, getattr(self, self._foldsmith_eps_name)
    dims = _layers.normalized_dims(x, weight.shape, None, None)
    if x.dtype == weight.dtype:
        return _operators.rms_norm(x, dims, weight, eps)
    dtype = self._foldsmith_result_types.get((x.dtype, weight.dtype), x.dtype)
    return _operators.rms_norm(x.to(torch.promote_types(x.dtype, dtype)), dims, weight, eps).to(dtype)


@functools.cache
def _subclass(base: type, forward: Function) -> type[nn.Module]:
    # Pickle could not find the class by its name.
    def reduce(self: Any, protocol: int) -> tuple[object, ...]:
        return _blank_module, (base, forward), self.__getstate__()

    members = {"forward": forward, "__reduce_ex__": reduce, "__module__": __name__}
    return type(f"Foldsmith{base.__name__}", (base,), members)


def _blank_module(base: type, forward: Function) -> nn.Module:
    return object.__new__(_subclass(base, forward))
