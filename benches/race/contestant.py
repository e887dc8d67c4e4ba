"""What an entrant puts into the race."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from workloads import Workload


class TensorProblem(Protocol):
    """A workload with its input, on any device."""

    @property
    def workload(self) -> Workload: ...

    def tensor(self) -> Any: ...

    def tensors(self) -> list[Any]: ...


class Unsupported(Exception):
    """The library cannot compute this workload in this way."""


@dataclass(frozen=True)
class Contestant:
    call: Callable[[], Any]
    # Untimed: gets the statistic out of what the call returned, such as a variance out of a layer norm's 1/sigma.
    statistic: Callable[[Any], Any] = lambda result: result
    time_scale: float = 1.0


# The ways in which a library can say a workload, by name. Each is built on demand, so that one can fail alone.
Spellings = dict[str, Callable[[], Contestant]]


def plain_spellings(calls: dict[str, Callable[[], Any]]) -> Spellings:
    """Spellings that need no setting up."""

    def builder(call: Callable[[], Any]) -> Callable[[], Contestant]:
        return lambda: Contestant(call)

    return {name: builder(call) for name, call in calls.items()}


def moments(op: str, mean: Any, variance: Any) -> Any:
    """What `var` or `mean_var` returns."""
    return (mean, variance) if op == "mean_var" else variance
