"""The analysis of offsets on the GPU that holds them."""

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
    """Waits for the stream. It gives None if a row is bad, about which the host's analysis can say more.

    library: that of the values. An allocator orders the reuse of memory only on its own library's streams.
    is_shared: whether other streams may use the result.
    """
    if offsets.device is None or offsets.length == 0:
        return None
    device = offsets.device
    rows = DeviceRows.unanalysed(device, offsets.data, entries, None)
    table_bytes, summary_bytes = rows.analysis_bytes()
    table = library.words(table_bytes // WORD_BYTES, device, is_shared)
    summary = library.words(summary_bytes // WORD_BYTES, device, False)
    if (source := library_of(offsets.data)) is not library:
        # Waits for the other library's stream, which may still be writing the offsets.
        source.to_list(offsets.data[-1:])
    rows.analyse(table, summary)
    analysed = rows.with_analysis(table, library.to_list(summary))
    return None if analysed is None else DeviceAnalysis(analysed, table, library, device)
