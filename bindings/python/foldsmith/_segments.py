"""The reusable analysis of offsets, and its copies on GPUs."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable
from typing import Any, SupportsIndex

from foldsmith._device_analysis import DeviceAnalysis, analyse_on_device
from foldsmith._integers import Integers, all_below, integers
from foldsmith._libraries import Library, library_of
from foldsmith._native import Analysis, DeviceRows

# A last offset past this is more likely wrong than not, and would ask for a huge table.
MOST_DEVICE_ENTRIES = 1 << 36


class Segments:
    """Checked and analysed offsets, for any number of calls of `segment_reduce`, from any threads and streams.

    They keep copies, so the arrays that they were made from may change.

    offsets: n + 1 integers that never decrease, as an array on any device or a list.
    indices: for each entry, the row of the values that it stands for.
    sources: with `indices`, the number of rows of the values.
    """

    __module__ = "foldsmith"
    __slots__ = ("_analysis", "_device_indices", "_locks", "_offsets", "_resident", "_sources", "_transpose")

    def __init__(self, offsets: Any, *, indices: Any = None, sources: SupportsIndex | None = None) -> None:
        if (indices is None) != (sources is None):
            raise TypeError("indices and sources, the number of rows that they choose from, go together")
        count = None if sources is None else operator.index(sources)
        if count is not None and not 0 <= count < 1 << 63:
            raise ValueError(f"sources must be a number of rows; got {count}")
        given = integers(offsets, "offsets")
        self._start(_Offsets(given))
        if count is not None:
            gather = integers(indices, "indices")
            # The host's analysis makes its own copy.
            if gather.device is not None:
                gather = gather._replace(data=library_of(gather.data).owned_copy(gather.data))
            self._gather(gather, count)
        # So that even the first call can be captured.
        home = self._device_indices or given
        if home.device is not None:
            self._rows(library_of(home.data), home.device)

    def __len__(self) -> int:
        return self._offsets.rows

    def __repr__(self) -> str:
        gathered = "" if self._sources is None else f", gathered from {self._sources} rows"
        return f"<foldsmith.Segments: {len(self)} segments over {self._offsets.entries} entries{gathered}>"

    def explain(self) -> str:
        """The blocks that the segments are cut into."""
        return self._offsets.on_host().explain()

    @classmethod
    def _of(cls, analysis: Analysis) -> Segments:
        segments = cls.__new__(cls)
        segments._start(_Offsets(analysis))
        return segments

    def _start(self, offsets: _Offsets) -> None:
        self._offsets = offsets
        # With the indices, once the host has those.
        self._analysis: Analysis | None = None
        self._device_indices: Integers | None = None
        self._sources: int | None = None
        self._resident: dict[tuple[Library, int], tuple[DeviceRows, Callable[[], None]]] = {}
        self._transpose: Segments | None = None
        self._locks: dict[int, threading.RLock] = {}

    @property
    def _lock(self) -> threading.RLock:
        """One for each process: a forked child lacks the thread that may have held its parent's."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def _gather(self, indices: Integers, sources: int) -> None:
        self._sources = sources
        if indices.device is not None and indices.length >= self._offsets.entries and all_below(indices, sources):
            self._device_indices = indices
        else:
            # The host's check also names the row of a bad index.
            self._analysis = self._offsets.on_host().gathering(indices.on_host(), sources)

    def _gathering(self, indices: Integers, sources: int) -> Segments:
        if self._sources is not None:
            raise TypeError("these Segments have indices of their own; leave out indices")
        segments = Segments.__new__(Segments)
        segments._start(self._offsets)
        segments._gather(indices, sources)
        return segments

    def _on_host(self) -> Analysis:
        if self._sources is None:
            return self._offsets.on_host()
        if self._analysis is None:
            assert self._device_indices is not None
            self._analysis = self._offsets.on_host().gathering(self._device_indices.on_host(), self._sources)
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
                if sources is None:
                    rows, arrays = self._offsets.on_device(library, device)
                elif indices is not None and indices.device == device:
                    rows, arrays = self._offsets.on_device(library, device)
                    rows, arrays = rows.gathering(indices.data, sources), [*arrays, indices.data]
                else:
                    rows, arrays = _uploaded(self._on_host(), library, device)
                self._resident[library, device] = rows, library.guard(arrays, device)
            return self._resident[library, device]


class _Offsets:
    """Offsets, analysed where they lie, and elsewhere once that is needed. Segments with other indices share them."""

    def __init__(self, given: Integers | Analysis) -> None:
        self._source: Integers | Analysis = given
        self._own: DeviceAnalysis | None = None
        self._uploads: dict[tuple[Library, int], tuple[DeviceRows, list[Any]]] = {}
        if isinstance(given, Integers) and given.device is not None and given.length > 0:
            self.rows, [self.entries] = given.length - 1, library_of(given.data).to_list(given.data[-1:])
            if 0 <= self.entries <= MOST_DEVICE_ENTRIES:
                self._source = given.copied()
                self._own = analyse_on_device(self._source, self.entries, library_of(given.data), is_shared=True)
        if self._own is None:
            self.rows, self.entries = self.on_host().rows, self.on_host().entries

    def on_host(self) -> Analysis:
        source = self._source
        self._source = source if isinstance(source, Analysis) else Analysis(source.on_host())
        return self._source

    def on_device(self, library: Library, device: int) -> tuple[DeviceRows, list[Any]]:
        """With the arrays that the rows read."""
        if self._own is not None and self._own.library is library and self._own.device == device:
            return self._own.rows, [self._own.table]
        known = self._uploads.get((library, device))
        return known or self._uploads.setdefault((library, device), _uploaded(self.on_host(), library, device))


def _uploaded(analysis: Analysis, library: Library, device: int) -> tuple[DeviceRows, list[Any]]:
    tables = library.upload(analysis.tables(), device)
    return DeviceRows.analysed(device, analysis, tables), tables
