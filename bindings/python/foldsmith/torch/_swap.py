"""Makes a model's norm modules run on foldsmith.

A pickle of a swapped module holds the name `foldsmith.torch._load_swapped`, the original class and a tag. Every later
release must open it, so the name stays, and so does the meaning of each tag:

- `layer_norm` and `rms_norm` are PyTorch's modules.
- `own_rms_norm EPS INPUT,WEIGHT,RESULT ...` is another RMS norm. EPS names the attribute that holds its epsilon. A
  triple of types follows for each case in which the result does not have the input's type.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

import torch
from torch import Tensor, nn

from foldsmith.torch import _layers, _operators
from foldsmith.torch._dispatch import Function
from foldsmith.torch._probe import ResultTypes, recognise_rms_norm


def swap_norms(model: nn.Module) -> list[str]:
    """Makes the norm modules in `model` run on foldsmith, in place, and returns their names.

    Those are each `nn.LayerNorm` and `nn.RMSNorm`, and each module of another class that proves to be a plain RMS norm,
    as Llama's is. A module keeps its parameters and hooks, and its class becomes a subclass of what it was.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module; got {type(model).__name__}")
    names = []
    for name, module in model.named_modules():
        if (tag := _choose_tag(module)) is not None:
            module.__class__ = _subclass(module.__class__, tag)
            names.append(name)
    return names


def _choose_tag(module: nn.Module) -> str | None:
    # An instance's own `forward`, as offloading libraries install, would hide that of any class.
    if "forward" in vars(module) or hasattr(type(module), "_foldsmith_tag"):
        return None
    if type(module) is nn.LayerNorm:
        return "layer_norm"
    if type(module) is nn.RMSNorm:
        return "rms_norm"
    if (recognised := recognise_rms_norm(module)) is None:
        return None
    eps_name, result_types = recognised
    triples = [(x, weight, result) for (x, weight), result in result_types.items() if result != x]
    words = sorted(",".join(str(dtype).removeprefix("torch.") for dtype in triple) for triple in triples)
    return " ".join(["own_rms_norm", eps_name, *words])


def _forward(base: type[nn.Module], tag: str) -> Function:
    match tag.split(" "):
        case ["layer_norm"]:
            return _layer_norm
        case ["rms_norm"]:
            return _rms_norm
        case ["own_rms_norm", eps_name, *words]:
            triples = ([getattr(torch, name) for name in word.split(",")] for word in words)
            *_, argument = inspect.signature(base.forward).parameters
            return _own_forward(argument, eps_name, {(x, weight): result for x, weight, result in triples})
    raise ValueError(
        f"this {base.__name__} was swapped by a later release of foldsmith, as {tag!r}; upgrade to load it"
    )


def _layer_norm(self: nn.LayerNorm, input: Tensor) -> Tensor:
    return _layers.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


def _rms_norm(self: nn.RMSNorm, x: Tensor) -> Tensor:
    return _layers.rms_norm(x, self.normalized_shape, self.weight, self.eps)


def _own_forward(argument: str, eps_name: str, result_types: ResultTypes) -> Function:
    def forward(self: Any, x: Tensor) -> Tensor:
        return _own_rms_norm(x, self.weight, getattr(self, eps_name), result_types)

    # Callers may pass the input by the name that the class gave it.
    forward.__code__ = forward.__code__.replace(co_varnames=("self", argument))
    return forward


def _own_rms_norm(x: Tensor, weight: Tensor, eps: float, result_types: ResultTypes) -> Tensor:
    """Unlike PyTorch's, such a module's result may have another type than its input, and autocast leaves it alone."""
    dims = _layers.normalized_dims(x, weight.shape, None, None)
    dtype = result_types.get((x.dtype, weight.dtype))
    if dtype is None:
        return _operators.rms_norm(x, dims, weight, eps)
    return _operators.rms_norm(x.to(torch.promote_types(x.dtype, dtype)), dims, weight, eps).to(dtype)


@functools.cache
def _subclass(base: type[nn.Module], tag: str) -> type[nn.Module]:
    # Pickle could not find the class by its name.
    def reduce(self: Any, protocol: int) -> tuple[object, ...]:
        return _load_swapped, (base, tag), self.__getstate__()

    members = {"forward": _forward(base, tag), "_foldsmith_tag": tag, "__reduce_ex__": reduce, "__module__": __name__}
    return type(f"Foldsmith{base.__name__}", (base,), members)


def _load_swapped(base: type, tag: str) -> nn.Module:
    """A module without state, for pickle to fill."""
    return object.__new__(_subclass(base, tag))


# So that pickles do not depend on this file's name.
_load_swapped.__module__ = "foldsmith.torch"
