"""Reductions of an array that is spread over the ranks of `torch.distributed`, with the bits of one machine.

Every rank of the group must make the same calls, and its backend must take CPU tensors, as gloo does. If one rank's
input is bad, that rank raises its own error, the others raise a RuntimeError that names it, and the group stays usable.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

from foldsmith._native import ShardState, describe, shard

if TYPE_CHECKING:
    from foldsmith._native import _Array, _Axes

__all__ = ["merge", "reduce"]


def reduce(
    x: _Array,
    op: str,
    axis: _Axes = None,
    *,
    group: dist.ProcessGroup | None = None,
    keepdims: bool = False,
    dtype: object = None,
    correction: float = 0,
    threads: int | None = None,
    target: str | None = None,
) -> Any:
    """Reduce the array that the ranks' `x` would make if joined, in their order, along the outermost reduced axis.

    Every rank gets the result in the library and on the device of its own `x`. A CUDA tensor is reduced on its device,
    and only its state goes through the group. Ranks may hold any number of rows, or none. The other
    arguments are those of `foldsmith.shard`, and `keepdims`.
    """
    counts = [int(count) for count in _exchange(lambda: b"%d" % _rows(x, axis), group)]
    offset = sum(counts[: dist.get_rank(group)])

    def own_state() -> ShardState:
        return shard(x, op, axis, offset=offset, dtype=dtype, correction=correction, threads=threads, target=target)

    return _merge_all(own_state, group).finish(keepdims=keepdims, like=x)


def merge(state: ShardState, *, group: dist.ProcessGroup | None = None) -> ShardState:
    """Return a new state, on every rank, that holds the rows of all ranks' states. Any rank may hold any rows."""
    return _merge_all(lambda: state, group)


def _rows(x: _Array, axis: _Axes) -> int:
    """The length of the outermost reduced axis. If there is none, `shard` will say why."""
    shape = describe(x)[1]
    positions = [operator.index(each) % len(shape) for each in _listed(axis)] if shape else []
    return shape[min(positions)] if positions else 0


def _listed(axis: Any) -> list[Any]:
    try:
        return [0] if axis is None else list(axis)
    except TypeError:  # An array without axes has `__iter__` too.
        return [axis]


def _merge_all(own_state: Callable[[], ShardState], group: dist.ProcessGroup | None) -> ShardState:
    # Every rank merges the same bytes, so all meet the same overlap or mismatch.
    merged, *others = map(ShardState.from_bytes, _exchange(lambda: ShardState.to_bytes(own_state()), group))
    merged.merge(*others)
    return merged


def _exchange(produce: Callable[[], bytes], group: dist.ProcessGroup | None) -> list[bytearray]:
    """What `produce` returns on each rank. A rank on which it raises still takes part, and sends the message."""
    if dist.get_rank(group) < 0:
        raise ValueError("this process is not in the group")
    try:
        message = b"+" + produce()
    except Exception as error:
        _all_gather(f"-{type(error).__name__}: {error}".encode(errors="replace"), group)
        raise
    messages = _all_gather(message, group)
    for rank, received in enumerate(messages):
        if received.startswith(b"-"):
            raise RuntimeError(f"rank {rank} of the group failed with {received[1:].decode(errors='replace')}")
        del received[0]
    return messages


def _all_gather(message: bytes, group: dist.ProcessGroup | None) -> list[bytearray]:
    sizes = [int.from_bytes(size, "little") for size in _all_gather_equal(len(message).to_bytes(8, "little"), group)]
    messages = _all_gather_equal(message.ljust(max(sizes)), group)
    return [padded[:size] for padded, size in zip(messages, sizes, strict=True)]


def _all_gather_equal(message: bytes, group: dist.ProcessGroup | None) -> list[bytearray]:
    received = [bytearray(len(message)) for _ in range(dist.get_world_size(group))]
    own, *rooms = (torch.frombuffer(buffer, dtype=torch.uint8) for buffer in [bytearray(message), *received])
    dist.all_gather(rooms, own, group=group)
    return received
