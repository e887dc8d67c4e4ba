"""The analysis of offsets on the GPU that holds them."""

from __future__ import annotations

from typing import Any, NamedTuple

from foldsmith._integers import Integers
from foldsmith._libraries import library_of
from foldsmith._native import DeviceRows

WORD_BYTES = 4


class DeviceAnalysis(NamedTuple):
    rows: DeviceRows
    table: Any
    device: int


def analyse_on_device(offsets: Integers, entries: int, *, is_shared: bool) -> DeviceAnalysis | None:
    """Waits for the stream. It gives None if a row is bad, about which the host's analysis can say more.

    is_shared: whether other streams may use the result.
    """
    if offsets.device is None or offsets.length == 0:
        return None
    library, device = library_of(offsets.data), offsets.device
    rows = DeviceRows.unanalysed(device, offsets.data, entries, None)
    table_bytes, summary_bytes = rows.analysis_bytes()
    table = library.words(table_bytes // WORD_BYTES, device, is_shared)
    summary = library.words(summary_bytes // WORD_BYTES, device, False)
    rows.analyse(table, summary)
    analysed = rows.with_analysis(table, library.to_list(summary))
    return None if analysed is None else DeviceAnalysis(analysed, table, device)
