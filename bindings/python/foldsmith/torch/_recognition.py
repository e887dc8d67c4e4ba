"""Finds out for which calls a module of an unknown class is a plain RMS norm.

Model libraries write one class for each architecture. Names and attributes cannot tell those apart: Gemma's looks like
Llama's but multiplies by `1 + weight`. Nor can a trial, which misses a clamp or a detached statistic. So the module is
traced, once for each kind of call.
"""

from __future__ import annotations

import contextlib
import enum
import inspect
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import nn

from foldsmith.torch._dtypes import FLOATS
from foldsmith.torch._tracing import RMS_NORMS, Symbol, Term, Trace, symbol

Case: TypeAlias = tuple[torch.dtype, torch.dtype, str | None]
"""The type of the input, that of the weight, and the device for which autocast is on, if any."""

_EPS_NAMES = ("variance_epsilon", "eps")
_CASES: list[Case] = list(itertools.product(FLOATS, FLOATS, (None, "cpu", "cuda")))
_PLAIN_CASE = (torch.float32, torch.float32, None)
# These are traced one by one if the module turns out to depend on the rank.
_RANKS = (1, 2, 3, 4, 5)


class Coverage(NamedTuple):
    """The calls for which a module computes `x * rsqrt(mean(x * x) + eps) * (offset + weight)` along its last axis."""

    eps_name: str
    weight_offset: float
    width: int
    result_types: tuple[tuple[Case, torch.dtype], ...]
    ranks: tuple[int, ...] | None
    """None if the rank does not matter."""
    is_cpu_only: bool
    settings: tuple[tuple[str, object], ...]
    """The other attributes that `forward` reads, with the values that they had."""


def recognise_rms_norm(module: nn.Module) -> Coverage | None:
    eps_name = next((name for name in _EPS_NAMES if isinstance(vars(module).get(name), float)), None)
    if eps_name is None or not _has_only_a_weight(module) or len(inspect.signature(module.forward).parameters) != 1:
        return None
    tracer = _Tracer(module, getattr(module, eps_name))
    by_rank = {_RANKS[0]: tracer.result_types(_RANKS[0])}
    if depends_on_rank := any(trace.depends_on_rank for trace in tracer.traces):
        by_rank |= {rank: tracer.result_types(rank) for rank in _RANKS[1:]}
    result_types = max(by_rank.values(), key=len)
    settings = tracer.settings(eps_name)
    if _PLAIN_CASE not in result_types or not all(_is_immutable(value) for _, value in settings):
        return None
    if len(tracer.weight_offsets) != 1:
        return None
    (offset,) = tracer.weight_offsets
    ranks = tuple(rank for rank, types in by_rank.items() if types == result_types) if depends_on_rank else None
    is_cpu_only = any(trace.depends_on_device for trace in tracer.traces)
    return Coverage(eps_name, offset, tracer.width, tuple(result_types.items()), ranks, is_cpu_only, settings)


def _has_only_a_weight(module: nn.Module) -> bool:
    parameters = dict(module.named_parameters())
    has_other_parts = any(True for _ in itertools.chain(module.children(), module.buffers()))
    return not has_other_parts and list(parameters) == ["weight"] and parameters["weight"].ndim == 1


def _is_immutable(value: object) -> bool:
    """A setting that can change in place cannot be compared with what it was."""
    if isinstance(value, tuple):
        return all(_is_immutable(part) for part in value)
    return value is None or isinstance(value, (int, float, str, torch.dtype, enum.Enum))


class _Tracer:
    """Traces stand-ins for a module, so that its hooks do not run and it stays as it is."""

    def __init__(self, module: nn.Module, eps: float) -> None:
        self.width = len(module.get_parameter("weight"))
        self.traces: list[Trace] = []
        self.weight_offsets: set[float] = set()
        self._module, self._eps = module, eps
        self._names_read: set[str] = set()

        def read(stand_in: object, name: str) -> Any:
            self._names_read.add(name)
            return object.__getattribute__(stand_in, name)

        self._stand_in_class = type(type(module).__name__, (type(module),), {"__getattribute__": read})

    def result_types(self, rank: int) -> dict[Case, torch.dtype]:
        """For each case in which the module is an RMS norm, in training or not and with gradients or without."""
        result_types = {}
        for case in _CASES:
            found = {self._trace(rank, case, is_grad_enabled, True) for is_grad_enabled in (False, True)}
            if "training" in self._names_read:
                found |= {self._trace(rank, case, is_grad_enabled, False) for is_grad_enabled in (False, True)}
            if len(found) == 1 and (dtype := found.pop()) is not None:
                result_types[case] = dtype
        return result_types

    def settings(self, eps_name: str) -> tuple[tuple[str, object], ...]:
        # A swapped module follows changes to its epsilon, which is wrong if `forward` has a copy of the number.
        names = (self._names_read ^ {eps_name}) - {"weight", "training"}
        # What a method or a property reads has been recorded in its turn.
        cls = type(self._module)
        code = {name for name in names if hasattr(inspect.getattr_static(cls, name, None), "__get__")}
        return tuple((name, getattr(self._module, name, None)) for name in sorted(names - code))

    def _trace(self, rank: int, case: Case, is_grad_enabled: bool, is_training: bool) -> torch.dtype | None:
        """The type of the result, if that is the RMS norm of the input."""
        input_type, weight_type, autocast_device = case
        trace = Trace(rank, self.width, self._eps, input_type, weight_type, is_grad_enabled, autocast_device)
        self.traces.append(trace)
        stand_in: Any = object.__new__(self._stand_in_class)
        with torch.set_grad_enabled(is_grad_enabled), _autocast_flags(autocast_device):
            parameters = {**self._module._parameters, "weight": symbol(trace, Term(weight=1), weight_type)}
            state = {**vars(self._module), "_parameters": parameters, "training": is_training}
            vars(stand_in).update(state)
            try:
                result = stand_in.forward(symbol(trace, Term(x=1), input_type))
            except Exception:  # noqa: BLE001
                # Whatever cannot be traced, for whatever reason, is not what is looked for.
                return None
        has_side_effects = any(name not in state or state[name] is not value for name, value in vars(stand_in).items())
        if not isinstance(result, Symbol) or trace.has_failed or has_side_effects:
            return None
        offsets = {offset for offset, term in RMS_NORMS.items() if result.term.is_close(term)}
        self.weight_offsets |= offsets
        return result.element_type if offsets else None


@contextlib.contextmanager
def _autocast_flags(enabled_device: str | None) -> Iterator[None]:
    """Unlike `torch.autocast`, this works for a device that the machine lacks."""
    before = {device: torch.is_autocast_enabled(device) for device in ("cpu", "cuda")}
    try:
        for device in before:
            torch.set_autocast_enabled(device, device == enabled_device)
        yield
    finally:
        for device, was_enabled in before.items():
            torch.set_autocast_enabled(device, was_enabled)
