"""`scatter_reduce`, and the grouping of an index that it can keep."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

from foldsmith._device_analysis import DeviceAnalysis, analysed
from foldsmith._integers import Integers, integers
from foldsmith._libraries import Library, library_of
from foldsmith._native import Analysis, DeviceRows, describe
from foldsmith._reducer import Reducer
from foldsmith._segment_reduce import checked_values, reduce_rows
from foldsmith._segments import Segments


class Grouping:
    """The entries of an index, grouped by the rows that they name, for any number of calls of `scatter_reduce`.

    It is made on the device that holds the index, which may change afterwards. One that was made on the CPU serves values
    on any device.

    index: integers from 0 to `size - 1`, as an array or a list.
    """

    __module__ = "foldsmith"
    __slots__ = ("_entries", "_guards", "_size", "_source")

    def __init__(self, index: Any, size: SupportsIndex) -> None:
        given, self._size = integers(index, "index"), _checked_size(size)
        self._entries = given.length
        self._source = _grouped(given, self._size, library_of(given.data), is_shared=True)
        self._guards: dict[Library, Callable[[], None]] = {}

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<foldsmith.Grouping: {self._entries} entries in {self._size} rows>"

    def _rows(self, library: Library, device: int | None) -> Analysis | DeviceRows:
        source = self._source
        if isinstance(source, Segments):
            return source._rows(library, device)
        if library not in self._guards:
            self._guards.setdefault(library, library.guard([source.table], source.device))
        self._guards[library]()
        return source.rows


def scatter_reduce(
    values: Any,
    index: Any,
    op: str | Reducer | Sequence[str | Reducer],
    *,
    size: SupportsIndex | None = None,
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
    """Reduce `values[index == i]` along its first axis, for each i below `size`, with the bits of `reduce`.

    values: an array with one axis, or with further ones of features, which the result keeps.
    index: an integer for each row of `values`, as an array or a list. Or a `Grouping`, which has its own size.
    status: a CUDA array of one int32. With it, nothing is waited for, and an index that is out of range raises no error:
        its entry is left out, and `status` is set to the position of the first such entry, or to -1.
    weights, fill, op, map, after, dtype, out, correction, threads, target: as for `segment_reduce`.
    """
    values, library, count, device = checked_values(values)
    rows: Analysis | DeviceRows
    if isinstance(index, Grouping):
        if status is not None:
            raise TypeError("a Grouping has been checked already; leave out status")
        if size is not None and _checked_size(size) != len(index):
            raise ValueError(f"size is {size}, but the Grouping has {len(index)} rows")
        _check_count(index._entries, count)
        rows = index._rows(library, device)
    elif size is None:
        raise TypeError("scatter_reduce needs size, the number of results")
    else:
        given = integers(index, "index")
        _check_count(given.length, count)
        rows = _rows_for_one_call(given, _checked_size(size), library, device, status)
    for vector in weights if isinstance(weights, tuple) else [weights]:
        if vector is not None and (shape := describe(vector)[1]) != (count,):
            raise ValueError(f"weights must have shape ({count},), like the index; got {shape}")
    return reduce_rows(rows, values, op, weights, fill, map, after, dtype, out, correction, threads, target)


def _checked_size(size: SupportsIndex) -> int:
    if not 0 <= (count := operator.index(size)) < 1 << 31:
        raise ValueError(f"size must be from 0 to 2 ** 31 - 1; got {count}")
    return count


def _check_count(entries: int, values: int) -> None:
    if entries != values:
        raise ValueError(f"index has {entries} entries, but values has {values} rows")


def _rows_for_one_call(
    index: Integers, size: int, library: Library, device: int | None, status: Any
) -> Analysis | DeviceRows:
    is_on_one_gpu = device is not None and index.device == device
    if status is not None:
        if device is None or not is_on_one_gpu:
            raise ValueError("status needs values and index on one GPU; elsewhere, errors are raised")
        return DeviceRows.grouping(device, index.data, size, status)
    if device is None:
        return Analysis.grouping(index.on_host(), size)
    on_suited_device = index if is_on_one_gpu else Integers(index.on_host(), index.length, None)
    source = _grouped(on_suited_device, size, library, is_shared=False)
    return source._rows(library, device) if isinstance(source, Segments) else source.rows


def _grouped(index: Integers, size: int, library: Library, *, is_shared: bool) -> Segments | DeviceAnalysis:
    if index.device is not None:
        rows = DeviceRows.grouping(index.device, index.data, size, None)
        if found := analysed(rows, index, library, is_shared=is_shared):
            return found
    # The host also names an index that the device has found to be out of range.
    return Segments._of(Analysis.grouping(index.on_host(), size))
