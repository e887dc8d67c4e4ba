"""`segment_reduce`, and its choice between analysing offsets and using them as they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from foldsmith._device_analysis import analyse_on_device
from foldsmith._integers import Integers, all_below, integers
from foldsmith._libraries import Library, library_of
from foldsmith._native import Analysis, DeviceRows, compile, describe, reduce_segments
from foldsmith._reducer import Reducer
from foldsmith._segments import Segments


def segment_reduce(
    values: Any,
    offsets: Any,
    op: str | Reducer | Sequence[str | Reducer],
    *,
    indices: Any = None,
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
    status: a CUDA array of one int32. With it, nothing is analysed and nothing waited for, and bad offsets or indices
        raise no error: it is set to the first bad row, or to -1. A very long segment is then slow.
    op, map, after, dtype, out, correction, threads, target: as for `reduce`.
    """
    library = library_of(values)
    _, shape, device, is_contiguous = describe(values)
    if not shape:
        raise ValueError("values must have an axis to cut into segments")
    if not is_contiguous:
        values = library.contiguous(values)
    is_plain = isinstance(op, str) and map is None and after is None
    work = op if is_plain else compile(op, map=map, after=after, dtype=dtype, correction=correction)
    gather = None if indices is None else integers(indices, "indices")

    rows: Analysis | DeviceRows
    if isinstance(offsets, Segments):
        if status is not None:
            raise TypeError("Segments have been checked already; leave out status")
        rows = _analysed(offsets, gather, shape[0], library, device)
    else:
        given = integers(offsets, "offsets")
        is_on_one_gpu = device is not None and given.device == device and (gather is None or gather.device == device)
        if status is not None and not is_on_one_gpu:
            raise ValueError("status needs values, offsets and indices on one GPU; elsewhere, errors are raised")
        found = _on_device(given, gather, shape[0], library, status) if is_on_one_gpu else None
        rows = found or _analysed(Segments._of(Analysis(given.on_host())), gather, shape[0], library, device)

    results = reduce_segments(rows, values, work, dtype, out, correction, threads, target)
    if is_plain:
        return results
    return (
        tuple(_stacked(each, library) for each in results) if isinstance(results, tuple) else _stacked(results, library)
    )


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
