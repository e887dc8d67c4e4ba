"""`reduce_many`: one result for each array of a list."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from foldsmith._libraries import library_of
from foldsmith._native import compile, reduce_list
from foldsmith._reducer import Reducer


def reduce_many(
    arrays: Iterable[Any],
    op: str | Reducer | Sequence[str | Reducer],
    *,
    map: Callable[..., Any] | None = None,
    after: Callable[..., Any] | None = None,
    dtype: object = None,
    correction: float = 0,
    threads: int | None = None,
    target: str | None = None,
) -> Any:
    """Reduce each of `arrays` over all its axes, in one call. Result i has the bits of `reduce(arrays[i], op)`.

    arrays: of any shapes, on one device. They may differ in type if their results do not, which `dtype` ensures. One
        that is not contiguous is copied first. The first decides the result's library and the stream.
    op, map, after, dtype, correction, threads, target: as for `reduce`.
    """
    is_plain = isinstance(op, str) and map is None and after is None
    work = op if is_plain else compile(op, map=map, after=after, dtype=dtype, correction=correction)
    results = reduce_list(list(arrays), work, _contiguous, dtype, correction, threads, target)
    return tuple(_stacked(each) for each in results) if isinstance(results, tuple) else _stacked(results)


def _contiguous(array: Any) -> Any:
    return library_of(array).contiguous(array)


def _stacked(result: Any) -> Any:
    return library_of(result[0]).stack(result) if isinstance(result, list) else result
