"""Turns a Python function into one kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Literal, SupportsIndex, TypeAlias, overload

from foldsmith._native import Compiled, compile_function
from foldsmith._recipe import TracedFunction

_Function: TypeAlias = Callable[..., object]
_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex] | None
_Order: TypeAlias = Literal["logical", "memory"]


@overload
def fuse(
    function: _Function,
    axis: _Axes = None,
    *,
    matmul: bool = False,
    keepdims: bool = False,
    dtype: object = None,
    order: _Order = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Compiled: ...
@overload
def fuse(
    function: None = None,
    axis: _Axes = None,
    *,
    matmul: bool = False,
    keepdims: bool = False,
    dtype: object = None,
    order: _Order = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Callable[[_Function], Compiled]: ...
def fuse(
    function: _Function | None = None,
    axis: _Axes = None,
    *,
    matmul: bool = False,
    keepdims: bool = False,
    dtype: object = None,
    order: _Order = "logical",
    threads: int | None = None,
    target: str | None = None,
) -> Compiled | Callable[[_Function], Compiled]:
    """Makes one kernel of a function of arrays and numbers. Without `function`, it is a decorator.

    In the function, `e.reduce("mean")` reduces any expression along `axis`. It may return values for each element,
    values for each row, or a tuple of both. It is traced once for each combination of its arguments' types.

    With `matmul`, the first two arrays have the shapes of a matrix product, whose inner axis is the one reduced.
    """
    if function is None:
        options = {"keepdims": keepdims, "dtype": dtype, "order": order, "threads": threads, "target": target}
        return functools.partial(fuse, axis=axis, matmul=matmul, **options)
    if not callable(function):
        raise TypeError(f"fuse takes a function, and the axis after it or by name; got {type(function).__name__}")
    return compile_function(TracedFunction(function, dtype), axis, matmul, keepdims, order, threads, target)
