"""Runs the Rust crate's formulas, each as one fused kernel. `src/fused/formula.rs` lists their operands."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor, get_num_threads

from foldsmith._native import Formula
from foldsmith.torch._dims import Dims, reduced_shape
from foldsmith.torch._dispatch import define

OutputType: TypeAlias = torch.dtype | None
"""The type of an output, or None if it is not wanted."""

# The positions of the operands that have one value for each row. Those may come without the reduced dimensions.
_PER_ROW = {
    "softmax": (),
    "log_softmax": (),
    "offset_rms_norm": (),
    "norm": (2, 3),
    "batch_norm": (1, 2, 3, 4),
    "training_batch_norm": (2, 3, 4),
    "eval_batch_norm": (2, 3, 4),
    "cross_entropy": (1, 3),
    "cross_entropy_gradient": (1, 3, 4, 5, 6),
}
_PER_ROW_OF_A_REDUCTION = (1, 2, 3)


def formula(name: str, dims: Dims | None, *dtypes: OutputType) -> Formula:
    """The formula's kernel, which reduces `dims`, or with None all dimensions."""
    return _formula(name, None if dims is None else tuple(dims), dtypes, get_num_threads())


@functools.lru_cache(maxsize=256)
def _formula(name: str, dims: Dims | None, dtypes: tuple[OutputType, ...], threads: int) -> Formula:
    return Formula(name, dims, _PER_ROW.get(name, _PER_ROW_OF_A_REDUCTION), dtypes, threads)


def gradients(
    name: str,
    operands: Sequence[Tensor | None],
    numbers: Sequence[float],
    dims: Dims,
    dtype: OutputType,
    first_row_type: OutputType = None,
    second_row_type: OutputType = None,
) -> Sequence[Tensor]:
    """Runs one kernel of a backward pass, which autograd does not record, and returns the outputs that have a type.

    The output of `dtype` has the shape and the layout of the first operand. The other two have a value for each row.
    """
    # In a list that may hold None, the dispatcher would not resolve negated views and zeros without memory.
    given, are_given = [each for each in operands if each is not None], [each is not None for each in operands]
    outputs: Sequence[Tensor] = _gradient(name, given, are_given, numbers, dims, dtype, first_row_type, second_row_type)
    return outputs


def _kernel(
    name: str, given: list[Tensor], are_given: list[bool], numbers: list[float], dims: Dims, *dtypes: OutputType
) -> Sequence[Tensor]:
    kernel, x, remaining = formula(name, dims, *dtypes), given[0], iter(given[1:])
    others = [next(remaining) if is_given else None for is_given in are_given[1:]]
    if dtypes[0] is None or x.is_contiguous():
        return kernel(x, *others, *numbers)
    out = [torch.empty_like(x, dtype=dtypes[0]), *(None for dtype in dtypes[1:] if dtype is not None)]
    return kernel(x, *others, *numbers, out=out)


def _fake(
    name: str, given: list[Tensor], are_given: list[bool], numbers: list[float], dims: Dims, *dtypes: OutputType
) -> Sequence[Tensor]:
    x = given[0]
    per_row = [x.new_empty(reduced_shape(x.shape, dims, False), dtype=each) for each in dtypes[1:] if each is not None]
    return per_row if dtypes[0] is None else [torch.empty_like(x, dtype=dtypes[0]), *per_row]


_gradient = define(
    "_gradient",
    "(str formula, Tensor[] given, bool[] are_given, Scalar[] numbers, int[] dims, ScalarType? dtype, "
    "ScalarType? first_row_type, ScalarType? second_row_type) -> Tensor[]",
    _kernel,
    _fake,
)
