"""Makes a model's norm modules run on foldsmith, and undoes that.

A pickle of a swapped module holds the name `foldsmith.torch._load_swapped`, the original class and a tag. Every later
release must open it, so the name stays, and so does the meaning of each tag:

- `layer_norm` and `rms_norm` are PyTorch's modules.
- `traced_rms_norm` is an RMS norm of another class. The pickle does not hold that class's code, which may have changed
  since, so the module is traced again when it is loaded.
- `own_rms_norm`, with further words that describe the class, is how the first release tagged the same modules.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any, NoReturn

from torch import Tensor, nn

from foldsmith.torch import _swapped_forward
from foldsmith.torch._dispatch import Function
from foldsmith.torch._recognition import Coverage, recognise_rms_norm

_PYTORCH_TAGS: dict[type, str] = {nn.LayerNorm: "layer_norm", nn.RMSNorm: "rms_norm"}
_TRACED_TAG = "traced_rms_norm"


def swap_norms(model: nn.Module) -> list[str]:
    """Makes the norm modules in `model` run on foldsmith, in place, and returns their names.

    Those are each `nn.LayerNorm` and `nn.RMSNorm`, and each module of another class whose trace is a plain RMS norm,
    as Llama's and Gemma's are. A module keeps its parameters and hooks, and its class becomes a subclass of what it
    was.
    """
    _check_model(model)
    return [name for name, module in model.named_modules() if _swap(module)]


def unswap_norms(model: nn.Module) -> list[str]:
    """Undoes `swap_norms`, in place, and returns the names of the modules that run their own code again."""
    _check_model(model)
    swapped = {name: module for name, module in model.named_modules() if _is_swapped(type(module))}
    for module in swapped.values():
        module.__class__ = _unswapped(type(module))
    return list(swapped)


def _check_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module; got {type(model).__name__}")


def _is_swapped(cls: type) -> bool:
    return hasattr(cls, "_foldsmith_tag")


def _swap(module: nn.Module) -> bool:
    base: type = type(module)
    # An instance's own `forward`, as offloading libraries install, would hide that of any class.
    if "forward" in vars(module) or _is_swapped(base):
        return False
    coverage = None
    if base not in _PYTORCH_TAGS and (coverage := recognise_rms_norm(module)) is None:
        return False
    module.__class__ = _subclass(base, coverage)
    return True


def _unswapped(cls: type) -> type:
    if "_foldsmith_tag" in vars(cls):
        return cls.__bases__[0]
    if not _is_swapped(cls):
        return cls
    # A parametrization or `fully_shard` has derived a class of its own from the swapped one.
    return type(cls.__name__, tuple(_unswapped(base) for base in cls.__bases__), dict(vars(cls)))


@functools.cache
def _subclass(base: type[nn.Module], coverage: Coverage | None) -> type[nn.Module]:
    tag = _PYTORCH_TAGS.get(base, _TRACED_TAG)
    run = getattr(_swapped_forward, tag) if coverage is None else _swapped_forward.traced_rms_norm(coverage)

    # Pickle could not find the class by its name.
    def reduce(self: Any, protocol: int) -> tuple[object, ...]:
        return _load_swapped, (base, tag), self.__getstate__()

    members = {
        "forward": _forward(base, run),
        "_foldsmith_tag": tag,
        "__reduce_ex__": reduce,
        "__prepare_scriptable__": _refuse_scripting,
        "__module__": __name__,
    }
    return type(f"Foldsmith{base.__name__}", (base,), members)


def _forward(base: type[nn.Module], run: Function) -> Function:
    def forward(self: nn.Module, x: Tensor) -> Any:
        y = run(self, x) if _swapped_forward.can_take(x) else None
        return base.forward(self, x) if y is None else y

    # Callers may pass the input by the name that the class gave it.
    *_, argument = inspect.signature(base.forward).parameters
    forward.__code__ = forward.__code__.replace(co_varnames=("self", argument, "_result"))
    return forward


def _refuse_scripting(module: nn.Module) -> NoReturn:
    raise NotImplementedError(
        f"torch.jit.script cannot compile {type(module).__name__}, which runs on foldsmith; "
        "call foldsmith.torch.unswap_norms(model) first, or use torch.compile or torch.export"
    )


def _load_swapped(base: type, tag: str) -> nn.Module:
    """A module without state, for pickle to fill."""
    if tag == _PYTORCH_TAGS.get(base):
        return object.__new__(_subclass(base, None))
    if tag == _TRACED_TAG or tag.startswith("own_rms_norm "):
        return object.__new__(_swapping_when_filled(base))
    raise ValueError(
        f"this {base.__name__} was swapped by a later release of foldsmith, as {tag!r}; upgrade to load it"
    )


@functools.cache
def _swapping_when_filled(base: type[nn.Module]) -> type[nn.Module]:
    """A module cannot be traced before it has its attributes."""

    def set_state(self: Any, state: object) -> None:
        self.__class__ = base
        self.__setstate__(state)
        _swap(self)

    return type(base.__name__, (base,), {"__setstate__": set_state})


# So that pickles do not depend on this file's name.
_load_swapped.__module__ = "foldsmith.torch"
