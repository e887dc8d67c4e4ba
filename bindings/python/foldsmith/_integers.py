"""Offsets and indices: their accepted forms, and their checks on the device that holds them."""

from __future__ import annotations

from typing import Any, NamedTuple

from foldsmith import expr
from foldsmith._libraries import library_of
from foldsmith._native import compile, describe, reduce
from foldsmith._traced import Expr

WIDE_TYPES = ("i32", "u32", "i64", "u64")
NARROW_TYPES = ("i8", "u8", "i16", "u16")


class Integers(NamedTuple):
    """A list, or a contiguous vector of 32 or 64 bits."""

    data: Any
    length: int
    device: int | None

    def on_host(self) -> Any:
        return library_of(self.data).to_host(self.data)


class Lengths(NamedTuple):
    """What offsets say of their segments."""

    shortest: int
    longest: int
    first: int
    end: int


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
    if dtype in NARROW_TYPES or not is_contiguous:
        # A sum over no axes is a copy, in any library.
        given = reduce(given, "sum", (), dtype="u64" if dtype == "u64" else "i64")
    return Integers(given, shape[0], device)


def all_below(indices: Integers, sources: int) -> bool:
    """Whether an array has only indices of that many sources."""
    if indices.length == 0:
        return True
    least, most = _EXTREMES(indices.data).tolist()
    return bool(0 <= least <= most < sources)


def measure(offsets: Integers) -> Lengths:
    """Of an array with two offsets or more. They ascend if neither `shortest` nor `first` is negative."""
    return Lengths(*_LENGTHS(offsets.data[:-1], offsets.data[1:]).tolist())


def _length_terms(start: Expr, end: Expr) -> tuple[Expr, ...]:
    start, end = start.astype("i64"), end.astype("i64")
    return end - start, end - start, expr.minimum(start, end), end


# A list result is one array, and so one copy to the host.
_EXTREMES = compile(["min", "max"], after=lambda *results: list(results), dtype="i64")
_LENGTHS = compile(["min", "max", "min", "max"], map=_length_terms, after=lambda *results: list(results))
