"""`segment_reduce`, and its choice between analysing offsets and using them as they are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from foldsmith._integers import Integers, all_below, integers, measure
from foldsmith._libraries import Library, library_of
from foldsmith._native import Analysis, DeviceRows, compile, describe, reduce_segments
from foldsmith._reducer import Reducer
from foldsmith._segments import Segments

OPS_THAT_NEED_AN_ELEMENT = ("argmin", "argmax")
# Without an analysis, the lanes of a row take about as many entries at a step as the mean row has, up to this many.
WIDEST_STEP = 64
# An analysis takes about as long as this many such steps, and one more for this many rows.
STEPS_OF_ANY_ANALYSIS = 256
ROWS_ANALYSED_IN_A_STEP = 512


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
        if (
            device is not None
            and is_on_one_gpu
            and (status is not None or _needs_no_analysis(given, gather, shape[0], op))
        ):
            entries, pair = (shape[0], None) if gather is None else (gather.length, (gather.data, shape[0]))
            rows = DeviceRows.unanalysed(device, given.data, entries, pair, status)
        else:
            rows = _analysed(Segments._of(Analysis(given.on_host())), gather, shape[0], library, device)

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
    return segments._rows(library, device)


def _needs_no_analysis(offsets: Integers, indices: Integers | None, sources: int, op: object) -> bool:
    """Whether all is sound and no row is too long, found on the arrays' device. The analysis names what is unsound."""
    if (rows := offsets.length - 1) < 1:
        return False
    lengths, entries = measure(offsets), sources if indices is None else indices.length
    names = [each.strip().lower() for each in (op if isinstance(op, (list, tuple)) else [op]) if isinstance(each, str)]
    least = 1 if any(name in OPS_THAT_NEED_AN_ELEMENT for name in names) else 0
    step = min(max(entries // rows, 4), WIDEST_STEP)
    return (
        lengths.first >= 0
        and lengths.shortest >= least
        and lengths.end <= entries
        and lengths.longest <= step * (STEPS_OF_ANY_ANALYSIS + rows // ROWS_ANALYSED_IN_A_STEP)
        and (indices is None or all_below(indices, sources))
    )


def _stacked(result: Any, library: Library) -> Any:
    return library.stack(result) if isinstance(result, list) else result
