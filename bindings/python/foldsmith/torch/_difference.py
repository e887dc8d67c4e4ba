"""`first_difference`, which finds where two runs of a function part."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

# The module, the operator, and how many of its calls in that module came before.
Place = tuple[str, str, int]
_RETURNED: Place = ("", "the returned value", 0)


@dataclass(frozen=True)
class Setting:
    """How to run a function. None leaves a thing as it is.

    device: where the function, if it is a module, and the tensors and modules among its arguments are copied to.
    threads: for `torch.set_num_threads`.
    batch: how many of each argument's first rows to take.
    """

    __module__ = "foldsmith.torch"
    device: str | torch.device | None = None
    threads: int | None = None
    batch: int | None = None


@dataclass(frozen=True)
class Difference:
    """The first result whose bits differ. `module` is a name as in `named_modules`, and empty outside any submodule."""

    __module__ = "foldsmith.torch"
    operator: str
    module: str
    differing: int
    compared: int
    largest: float

    def __str__(self) -> str:
        place = f"{self.operator} in {self.module}" if self.module else self.operator
        return f"{place}: {self.differing} of {self.compared} values differ, by up to {self.largest:.3g}"


def first_difference(
    function: Callable[..., Any], first: Setting, second: Setting, *arguments: Any, **keywords: Any
) -> Difference | None:
    """Runs `function(*arguments, **keywords)` in two settings, and names the first operator whose results differ.

    None if they all agree, and what the function returns does too. Of two batches, the rows that both have are compared.
    It keeps a copy of every result of the first run in CPU memory.
    """
    recorded: dict[Place, list[Tensor]] = {}
    differences: list[Difference] = []

    def record(place: Place, results: list[Tensor]) -> None:
        recorded[place] = [result.detach().to("cpu", copy=True) for result in results]

    def compare(place: Place, results: list[Tensor]) -> None:
        for pair in [] if differences else zip(recorded.pop(place, []), results, strict=False):
            differences.extend(_differences(place, *pair))

    for setting, visit in [(first, record), (second, compare)]:
        _run(function, setting, (arguments, keywords), visit)
    return differences[0] if differences else None


def _run(
    function: Callable[..., Any], setting: Setting, given: Any, visit: Callable[[Place, list[Tensor]], None]
) -> None:
    def placed(value: Any) -> Any:
        # Copies, so that what one run changes does not reach the other.
        if isinstance(value, Module):
            return copy.deepcopy(value).to(setting.device)
        if not isinstance(value, Tensor):
            return value
        rows = value.detach()[: setting.batch] if value.ndim else value.detach()
        return rows.to(setting.device, copy=True).requires_grad_(value.requires_grad)

    (arguments, keywords), own, threads = tree_map(placed, given), placed(function), torch.get_num_threads()
    watcher = _Watcher(visit)
    try:
        torch.set_num_threads(setting.threads or threads)
        with watcher.following_modules(), watcher:
            returned = own(*arguments, **keywords)
    finally:
        torch.set_num_threads(threads)
    visit(_RETURNED, _tensors(returned))


def _tensors(value: Any) -> list[Tensor]:
    return [
        leaf
        for leaf in tree_leaves(value)
        if isinstance(leaf, Tensor) and leaf.layout == torch.strided and not leaf.is_meta
    ]


class _Watcher(TorchFunctionMode):
    """Sees the calls that Python code makes. What PyTorch splits them into would differ between devices."""

    def __init__(self, visit: Callable[[Place, list[Tensor]], None]) -> None:
        super().__init__()
        self._visit = visit
        self._counts: Counter[tuple[str, str]] = Counter()
        self._names: dict[Module, str] = {}
        self._path = [""]

    @contextmanager
    def following_modules(self) -> Iterator[None]:
        def enter(module: Module, arguments: object) -> None:
            if module not in self._names:
                self._names |= {own: name for name, own in module.named_modules()}
            self._path.append(self._names[module])

        def leave(module: Module, arguments: object, output: object) -> None:
            self._path.pop()

        with register_module_forward_pre_hook(enter), register_module_forward_hook(leave, always_call=True):
            yield

    def __torch_function__(self, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **kwargs or {}), getattr(function, "__name__", str(function))
        # A move may be absent from one run, and new memory holds anything.
        if name not in ("to", "contiguous", "__get__") and "empty" not in name:
            self._counts[self._path[-1], name] += 1
            self._visit((self._path[-1], name, self._counts[self._path[-1], name]), _tensors(result))
        return result


def _differences(place: Place, one: Tensor, other: Tensor) -> Iterator[Difference]:
    if one.ndim != other.ndim or one.dtype != other.dtype:
        # On the way there, a `squeeze` may well leave another rank for another batch.
        if place == _RETURNED:
            yield Difference(place[1], place[0], one.numel(), one.numel(), math.nan)
        return
    shared = tuple(slice(min(lengths)) for lengths in zip(one.shape, other.shape, strict=True))
    one, other = one[shared].flatten(), other.detach()[shared].cpu().flatten()
    bits = [
        each.clone(memory_format=torch.contiguous_format).view(torch.uint8).view(-1, one.itemsize)
        for each in (one, other)
    ]
    differs = (bits[0] != bits[1]).any(1) & ~(one.isnan() & other.isnan())
    if differs.any():
        largest = max(abs(a - b) for a, b in zip(one[differs].tolist(), other[differs].tolist(), strict=True))
        yield Difference(place[1], place[0], int(differs.sum()), len(one), largest)
