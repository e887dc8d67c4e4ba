"""`segment_reduce`, and its choice between analysing offsets and using them as they are."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from foldsmith._device_analysis import analyse_on_device
from foldsmith._integers import Integers, all_below, integers
from foldsmith._libraries import Library, library_of
from foldsmith._native import Analysis, DeviceRows, compile, describe, reduce_segments
from foldsmith._reducer import Reducer
from foldsmith._segments import Segments
from foldsmith._traced import Expr, is_dot


def segment_reduce(
    values: Any,
    offsets: Any,
    op: str | Reducer | Sequence[str | Reducer],
    *,
    indices: Any = None,
    weights: Any = None,
    fill: float | None = None,
    map: Callable[..., Any] | None = None,
    after: Callable[..., Any] | None = None,
    dtype: object = None,
    out: Any = None,
    correction: float = 0,
    status: Any = None,
    threads: int | None = None,
    target: str | None = None,
) -> Any:
    """Reduce `values[offsets[i]:offsets[i + 1]]` along its first axis, for each i, with the bits of `reduce`.

    values: an array with one axis, or with further ones of features, which the result keeps.
    offsets: n + 1 integers for n segments, as an array or a list. Or `Segments`, which saves analysing them again.
    indices: if given, the segments are those of `values[indices]`.
    weights: a vector with a number for each entry, or a tuple of such. `map` gets them after the value; without one, the
        value is multiplied by them.
    fill: the result of an empty segment.
    status: a CUDA array of one int32. With it, nothing is analysed and nothing waited for, and bad offsets or indices
        raise no error: it is set to the first bad row, or to -1. A very long segment is then slow.
    op, map, after, dtype, out, correction, threads, target: as for `reduce`.
    """
    values, library, count, device = checked_values(values)
    gather = None if indices is None else integers(indices, "indices")

    rows: Analysis | DeviceRows
    if isinstance(offsets, Segments):
        if status is not None:
            raise TypeError("Segments have been checked already; leave out status")
        rows = _analysed(offsets, gather, count, library, device)
    else:
        given = integers(offsets, "offsets")
        is_on_one_gpu = device is not None and given.device == device and (gather is None or gather.device == device)
        if status is not None and not is_on_one_gpu:
            raise ValueError("status needs values, offsets and indices on one GPU; elsewhere, errors are raised")
        found = _on_device(given, gather, count, library, status) if is_on_one_gpu else None
        rows = found or _analysed(Segments._of(Analysis(given.on_host())), gather, count, library, device)
    return reduce_rows(rows, values, op, weights, fill, map, after, dtype, out, correction, threads, target)


def checked_values(values: Any) -> tuple[Any, Library, int, int | None]:
    """The values in row-major order, their library, the length of their first axis, and their CUDA device or None."""
    library = library_of(values)
    _, shape, device, is_contiguous = describe(values)
    if not shape:
        raise ValueError("values must have an axis to cut into segments")
    return values if is_contiguous else library.contiguous(values), library, shape[0], device


def reduce_rows(
    rows: Analysis | DeviceRows,
    values: Any,
    op: str | Reducer | Sequence[str | Reducer],
    weights: Any,
    fill: float | None,
    map: Callable[..., Any] | None,
    after: Callable[..., Any] | None,
    dtype: object,
    out: Any,
    correction: float,
    threads: int | None,
    target: str | None,
) -> Any:
    vectors = (
        [] if weights is None else [_vector(each) for each in (weights if isinstance(weights, tuple) else [weights])]
    )
    is_plain = isinstance(op, str) and map is None and after is None and not is_dot(op)
    if vectors and map is None and not (isinstance(op, str) and is_dot(op)):
        map = _weighted
    work = op if is_plain else compile(op, map=map, after=after, dtype=dtype, correction=correction)
    results, library = (
        reduce_segments(rows, values, work, vectors, fill, dtype, out, correction, threads, target),
        library_of(values),
    )
    if is_plain:
        return results
    return (
        tuple(_stacked(each, library) for each in results) if isinstance(results, tuple) else _stacked(results, library)
    )


def _vector(weights: Any) -> Any:
    _, shape, _, is_contiguous = describe(weights)
    if len(shape) != 1:
        raise ValueError(f"weights must have one axis; got shape {shape}")
    return weights if is_contiguous else library_of(weights).contiguous(weights)


def _weighted(value: Expr, *weights: Expr) -> Expr:
    return functools.reduce(operator.mul, weights, value)


def _analysed(
    segments: Segments, indices: Integers | None, sources: int, library: Library, device: int | None
) -> Analysis | DeviceRows:
    if indices is not None:
        segments = segments._gathering(indices, sources)
    elif segments._sources not in (None, sources):
        raise ValueError(f"the Segments gather from {segments._sources} rows, but values has {sources}")
    elif segments._sources is None and segments._offsets.entries > sources:
        # The host's analysis can name the row that runs past the values.
        segments = Segments._of(segments._offsets.on_host())
    return segments._rows(library, device)


def _on_device(
    offsets: Integers, indices: Integers | None, sources: int, library: Library, status: Any
) -> DeviceRows | None:
    """None if something is unsound, which the host's analysis then names."""
    assert offsets.device is not None
    entries = sources if indices is None else indices.length
    if status is not None:
        rows = DeviceRows.unanalysed(offsets.device, offsets.data, entries, status)
    elif (found := analyse_on_device(offsets, entries, library, is_shared=False)) and (
        indices is None or all_below(indices, sources)
    ):
        rows = found.rows
    else:
        return None
    return rows if indices is None else rows.gathering(indices.data, sources)


def _stacked(result: Any, library: Library) -> Any:
    return library.stack(result) if isinstance(result, list) else result
