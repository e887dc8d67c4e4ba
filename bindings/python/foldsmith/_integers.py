"""Offsets and indices: their accepted forms, and their checks on the device that holds them."""

from __future__ import annotations

from typing import Any, NamedTuple

from foldsmith._libraries import library_of
from foldsmith._native import compile, describe, reduce

WIDE_TYPES = ("i32", "u32", "i64", "u64")
NARROW_TYPES = ("i8", "u8", "i16", "u16")


class Integers(NamedTuple):
    """A list, or a contiguous vector of 32 or 64 bits."""

    data: Any
    length: int
    device: int | None

    def on_host(self) -> Any:
        return library_of(self.data).to_host(self.data)

    def copied(self, dtype: str | None = None) -> Integers:
        """Of an array. A reduction over no axes is a copy, in any library."""
        return self._replace(data=reduce(self.data, "max", (), dtype=dtype))


def integers(given: Any, name: str) -> Integers:
    if isinstance(given, (list, tuple, range)):
        return Integers(list(given), len(given), None)
    if not hasattr(given, "__dlpack__"):
        raise TypeError(f"{name} must be an array or a list of integers; got {type(given).__name__}")
    dtype, shape, device, is_contiguous = describe(given)
    if dtype not in WIDE_TYPES + NARROW_TYPES:
        raise TypeError(f"{name} must hold integers; got {dtype}")
    if len(shape) != 1:
        raise ValueError(f"{name} must have one axis; got shape {shape}")
    found = Integers(given, shape[0], device)
    return found if is_contiguous and dtype in WIDE_TYPES else found.copied("i64" if dtype in NARROW_TYPES else None)


def all_below(indices: Integers, sources: int) -> bool:
    """Whether an array has only indices of that many sources."""
    if indices.length == 0:
        return True
    least, most = _EXTREMES(indices.data).tolist()
    return bool(0 <= least <= most < sources)


# A list result is one array, and so one copy to the host.
_EXTREMES = compile(["min", "max"], after=lambda *results: list(results), dtype="i64")
