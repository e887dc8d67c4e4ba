"""The reusable analysis of offsets, and its copies on GPUs."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable
from typing import Any, SupportsIndex

from foldsmith._integers import Integers, all_below, integers
from foldsmith._libraries import Library, library_of
from foldsmith._native import Analysis, DeviceRows


class Segments:
    """Checked and analysed offsets, for any number of calls of `segment_reduce`, from any threads and streams.

    offsets: n + 1 integers that never decrease, as an array on any device or a list.
    indices: for each entry, the row of the values that it stands for. On a GPU they are kept, and not copied.
    sources: with `indices`, the number of rows of the values.
    """

    __module__ = "foldsmith"
    __slots__ = (
        "_analysis",
        "_device_indices",
        "_lock",
        "_plain",
        "_plain_tables",
        "_resident",
        "_sources",
        "_transpose",
    )

    def __init__(self, offsets: Any, *, indices: Any = None, sources: SupportsIndex | None = None) -> None:
        if (indices is None) != (sources is None):
            raise TypeError("indices and sources, the number of rows that they choose from, go together")
        count = None if sources is None else operator.index(sources)
        if count is not None and not 0 <= count < 1 << 63:
            raise ValueError(f"sources must be a number of rows; got {count}")
        given = integers(offsets, "offsets")
        self._start(Analysis(given.on_host()))
        if count is not None:
            self._gather(integers(indices, "indices"), count)
        # So that even the first call can be captured.
        home = self._device_indices or given
        if home.device is not None:
            self._rows(library_of(home.data), home.device)

    def __len__(self) -> int:
        return self._plain.rows

    def __repr__(self) -> str:
        gathered = "" if self._sources is None else f", gathered from {self._sources} rows"
        return f"<foldsmith.Segments: {len(self)} segments over {self._plain.entries} entries{gathered}>"

    def explain(self) -> str:
        """The blocks that the segments are cut into."""
        return self._plain.explain()

    @classmethod
    def _of(cls, analysis: Analysis) -> Segments:
        segments = cls.__new__(cls)
        segments._start(analysis)
        return segments

    def _start(self, analysis: Analysis) -> None:
        self._plain = analysis
        self._plain_tables: dict[tuple[Library, int], list[Any]] = {}
        # With the indices. It is None while only a GPU has them.
        self._analysis: Analysis | None = analysis
        self._device_indices: Integers | None = None
        self._sources: int | None = None
        self._resident: dict[tuple[Library, int], tuple[DeviceRows, Callable[[], None]]] = {}
        self._transpose: Segments | None = None
        self._lock = threading.RLock()

    def _gather(self, indices: Integers, sources: int) -> None:
        self._sources = sources
        if indices.device is not None and indices.length >= self._plain.entries and all_below(indices, sources):
            self._analysis, self._device_indices = None, indices
        else:
            # The host's check also names the row of a bad index.
            self._analysis = self._plain.gathering(indices.on_host(), sources)

    def _gathering(self, indices: Integers, sources: int) -> Segments:
        if self._sources is not None:
            raise TypeError("these Segments have indices of their own; leave out indices")
        segments = Segments._of(self._plain)
        segments._plain_tables = self._plain_tables
        segments._gather(indices, sources)
        return segments

    def _on_host(self) -> Analysis:
        if self._analysis is None:
            assert self._device_indices is not None and self._sources is not None
            self._analysis = self._plain.gathering(self._device_indices.on_host(), self._sources)
        return self._analysis

    def _transposed(self) -> Segments:
        if self._transpose is None:
            with self._lock:
                if self._transpose is None:
                    self._transpose = Segments._of(self._on_host().transposed())
        return self._transpose

    def _rows(self, library: Library, device: int | None) -> Analysis | DeviceRows:
        """What a native call takes, for arrays of this library and device, and its current stream."""
        if device is None:
            return self._on_host()
        rows, guard = self._resident.get((library, device)) or self._upload(library, device)
        guard()
        return rows

    def _upload(self, library: Library, device: int) -> tuple[DeviceRows, Callable[[], None]]:
        with self._lock:
            if (library, device) not in self._resident:
                indices, sources = self._device_indices, self._sources
                if indices is not None and sources is not None and indices.device == device:
                    analysis, gather, kept = self._plain, (indices.data, sources), [indices.data]
                else:
                    analysis, gather, kept = self._on_host(), None, []
                known = self._plain_tables if analysis is self._plain else {}
                if (library, device) not in known:
                    known[library, device] = library.upload(analysis.tables(), device)
                tables = known[library, device]
                rows = DeviceRows.analysed(device, analysis, tables, gather)
                self._resident[library, device] = rows, library.guard(tables + kept, device)
            return self._resident[library, device]
