"""`foldsmith.reduce_stream`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from foldsmith._native import shard

if TYPE_CHECKING:
    from foldsmith._native import _Array, _Axes


def reduce_stream(
    chunks: Iterable[_Array],
    op: str,
    axis: _Axes = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
    correction: float = 0,
    threads: int | None = None,
    target: str | None = None,
) -> Any:
    """Reduce the array that `chunks` would make if they were joined along the outermost reduced axis.

    The result has the bits of `reduce`, and the last chunk's library and device. Each chunk is fully reduced before the
    next is asked for, so they may share one buffer. The other arguments are those of `shard`, and `keepdims`.
    """
    if hasattr(chunks, "__dlpack__"):
        raise TypeError("chunks is one array, whose rows would each lose an axis; pass a list or an iterator of arrays")
    state = None
    for chunk in chunks:
        offset = 0 if state is None else state.end
        part = shard(chunk, op, axis, offset=offset, dtype=dtype, correction=correction, threads=threads, target=target)
        if state is None:
            state = part
        else:
            state.merge(part)
    if state is None:
        raise ValueError("there are no chunks, so the result has no shape or type; yield an empty array")
    return state.finish(keepdims=keepdims, like=chunk)
