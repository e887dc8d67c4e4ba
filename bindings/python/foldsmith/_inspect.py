"""`export` and `explain`, which describe a call in place of running it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from foldsmith import _native
from foldsmith._csr import Csr
from foldsmith._native import Compiled, InspectionRequest
from foldsmith._ranges import copy_ranges
from foldsmith._scatter import scatter_reduce
from foldsmith._segment_reduce import segment_reduce
from foldsmith._source import Explanation, Export

# Each of these hands its `target` to the native module, and returns what it gets for an `InspectionRequest`.
_EXPLAINED: tuple[Callable[..., Any], ...] = (
    _native.reduce,
    _native.softmax,
    _native.log_softmax,
    _native.rms_norm,
    _native.layer_norm,
    _native.token_logprobs,
    _native.matmul,
    _native.topk,
    segment_reduce,
    scatter_reduce,
    Csr.matvec,
)
_EXPORTED: tuple[Callable[..., Any], ...] = (*_EXPLAINED, _native.attention, _native.combine_slices, copy_ranges)


def export(function: Callable[..., Any], /, *arguments: Any, target: str | None = None, **keywords: Any) -> Export:
    """The source and the launches of `function(*arguments, **keywords)`, for your own runtime. It needs no GPU.

    function: one of foldsmith's, such as `foldsmith.softmax` or a matrix's `matvec`, or a `Compiled`.
    target: "cuda", "hip" or "wgpu"; None for the one that the call would use.
    """
    if isinstance(function, Compiled):
        return function.export(*arguments, target=target, **keywords)
    _check_is_among(function, _EXPORTED, "export")
    exported: Export = function(*arguments, target=InspectionRequest(target, exports=True), **keywords)
    return exported


def explain(
    function: Callable[..., Any], /, *arguments: Any, target: str | None = None, **keywords: Any
) -> Explanation:
    """The plan and the code of `function(*arguments, **keywords)`.

    function: as for `export`, except `attention`, `combine_slices` and `copy_ranges`.
    target: any target, which need not run here; None for the one that the call would use.
    """
    if isinstance(function, Compiled):
        return function.explain(*arguments, target=target, **keywords)
    _check_is_among(function, _EXPLAINED, "explain")
    explanation: Explanation = function(*arguments, target=InspectionRequest(target, exports=False), **keywords)
    return explanation


def _check_is_among(function: object, known: tuple[Callable[..., Any], ...], verb: str) -> None:
    unbound = getattr(function, "__func__", function)
    if not any(unbound is each for each in known):
        names = ", ".join(each.__name__ for each in known)
        given = getattr(function, "__name__", type(function).__name__)
        raise TypeError(f"{verb} takes a Compiled, or one of foldsmith's {names}; got {given}")
