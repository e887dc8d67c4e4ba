"""Batched copies of ranges."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

from foldsmith._libraries import Library, library_of
from foldsmith._native import CheckedRanges


class Ranges:
    """Checked requests, for any number of calls of `copy_ranges`, from any threads and streams.

    source_lengths, destination_length: the numbers of elements of the arrays that calls will pass.
    requests: rows of (peer, source, destination, size), as a list or an array, in any order. Each moves `size` elements
        from offset `source` of source number `peer` to offset `destination`. No two may write the same element.
    """

    __module__ = "foldsmith"
    __slots__ = ("_checked", "_resident")

    def __init__(
        self, source_lengths: Iterable[SupportsIndex], destination_length: SupportsIndex, requests: Any
    ) -> None:
        lengths, length = [_length(each) for each in source_lengths], _length(destination_length)
        self._checked = CheckedRanges(lengths, length, requests.tolist() if hasattr(requests, "tolist") else requests)
        self._resident: dict[tuple[Library, int], tuple[Any, Callable[[], None]]] = {}

    def _table_on(self, source: Any, device: int) -> Any:
        """The table, for the current stream of the source's library."""
        library = library_of(source)
        if (library, device) not in self._resident:
            tables = library.upload([self._checked.table()], device)
            self._resident.setdefault((library, device), (tables[0], library.guard(tables, device)))
        table, guard = self._resident[library, device]
        guard()
        return table


def copy_ranges(
    sources: Iterable[Any],
    ranges: Ranges,
    out: Any,
    *,
    accumulate: bool = False,
    coalesce: bool = True,
    threads: int | None = None,
    target: str | None = None,
) -> Any:
    """Copy each range from its source to `out`, and return `out`. Elements that no request names are left alone.

    sources: a list of contiguous arrays of one type, of any shapes. Offsets count their elements in row-major order.
    out: such an array too, of their type, or of f32 for narrower floats. It may overlap no source.
    accumulate: add each range to `out`.
    coalesce: merge adjacent requests into one copy. It never changes the result.
    threads, target: as for `reduce`.
    """
    if not isinstance(ranges, Ranges):
        raise TypeError(f"ranges must be a foldsmith.Ranges; got {type(ranges).__name__}")
    if hasattr(sources, "__dlpack__"):
        raise TypeError("sources must be a list of arrays; for one array, pass [array]")
    return ranges._checked.copy(list(sources), out, ranges._table_on, accumulate, coalesce, threads, target)


def _length(given: SupportsIndex) -> int:
    if not 0 <= (length := operator.index(given)) < 1 << 63:
        raise ValueError(f"a length must be a number of elements; got {length}")
    return length
