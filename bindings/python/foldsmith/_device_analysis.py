"""The analysis of offsets, or of an index, on the GPU that holds them."""

from __future__ import annotations

from typing import Any, NamedTuple

from foldsmith._integers import Integers
from foldsmith._libraries import WORD_BYTES, Library, library_of
from foldsmith._native import DeviceRows


class DeviceAnalysis(NamedTuple):
    rows: DeviceRows
    table: Any
    library: Library
    device: int


def analyse_on_device(offsets: Integers, entries: int, library: Library, *, is_shared: bool) -> DeviceAnalysis | None:
    """As `analysed`, for offsets on any device."""
    if offsets.device is None or offsets.length == 0:
        return None
    return analysed(
        DeviceRows.unanalysed(offsets.device, offsets.data, entries, None), offsets, library, is_shared=is_shared
    )


def analysed(rows: DeviceRows, given: Integers, library: Library, *, is_shared: bool) -> DeviceAnalysis | None:
    """Waits for the stream. It gives None if something is bad, about which the host's analysis can say more.

    given: the offsets or the index that the rows hold.
    library: that of the values. An allocator orders the reuse of memory only on its own library's streams.
    is_shared: whether other streams may use the result.
    """
    device = given.device
    assert device is not None
    table_bytes, summary_bytes = rows.analysis_bytes()
    table = library.words(table_bytes // WORD_BYTES, device, is_shared)
    summary = library.words(summary_bytes // WORD_BYTES, device, False)
    if (source := library_of(given.data)) is not library:
        # Waits for the other library's stream, which may still be writing the integers.
        source.to_list(given.data[-1:])
    rows.analyse(table, summary)
    found = rows.with_analysis(table, library.to_list(summary))
    return None if found is None else DeviceAnalysis(found, table, library, device)
