"""PyTorch's rules for the argument `dim`, and the shapes that follow from it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

Dim: TypeAlias = int | Sequence[int] | None
Dims: TypeAlias = Sequence[int]

# PyTorch gives it no types.
broadcast_shapes: Callable[..., torch.Size] = torch.broadcast_shapes


def checked_dims(input: Tensor, dim: Dim, *, empty_is_all: bool = True) -> Dims:
    """The dimensions to reduce, counted from the start, in a tuple, which the kernels read faster than a list."""
    if not isinstance(input, Tensor):
        raise TypeError(f"input must be a Tensor; got {type(input).__name__}")
    rank = input.ndim
    if type(dim) is int and -rank <= dim < rank:
        return (dim % rank,)
    if dim is None:
        return tuple(range(rank))
    given = dim if isinstance(dim, (tuple, list)) else [dim]
    if len(given) == 0 and empty_is_all:
        return tuple(range(rank))
    # A tensor without dimensions takes 0 and -1.
    bound, dims = max(rank, 1), []
    for each in given:
        if isinstance(each, (bool, Tensor)) or not (isinstance(each, int) or hasattr(each, "__index__")):
            raise TypeError(f"dim must be an int or a sequence of ints; got {type(each).__name__}")
        index = operator.index(each)
        if not -bound <= index < bound:
            raise IndexError(f"dim {index} is out of range for a tensor of {rank} dimension(s)")
        if index % bound in dims:
            raise ValueError(f"dim {index % bound} is repeated")
        dims.append(index % bound)
    return tuple(dims) if rank else ()


def reduced_shape(shape: Sequence[int], dims: Dims, keepdim: bool) -> list[int]:
    reduced = [dim % len(shape) for dim in dims]
    return [1 if dim in reduced else length for dim, length in enumerate(shape) if keepdim or dim not in reduced]


def with_dims(result: Tensor, shape: Sequence[int], dims: Dims) -> Tensor:
    """A result of reducing `shape`, or its gradient, as `keepdim` gives it."""
    if result.ndim < len(shape):
        for dim in sorted(dim % len(shape) for dim in dims):
            result = result.unsqueeze(dim)
    return result


def count(shape: Sequence[int], dims: Dims) -> int:
    """The elements of each result."""
    product = 1
    for dim in dims:
        product *= shape[dim]
    return product
