"""`topk`, `index_add` and `embedding`. A sum by index and a selection of rows are each other's gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, get_num_threads

from foldsmith import _native
from foldsmith._scatter import scatter_reduce
from foldsmith.torch._dims import checked_dims
from foldsmith.torch._dispatch import check_one_device, define, define_gradient
from foldsmith.torch._dtypes import computing_type


def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> torch.return_types.topk:
    """As `torch.topk`, but ties go to the lowest index, NaNs come first at either end, and the results are always sorted."""
    dims = checked_dims(input, dim)
    if not dims:
        values, indices = topk(input[None], k, 0, largest)
        return torch.return_types.topk((values.squeeze(0), indices.squeeze(0)))
    return torch.return_types.topk(_topk(input, k, dims[0], largest))


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """As `torch.index_add`: `input` plus the sums of `alpha * source`, which have the bits of plain ones, rounded once."""
    dims = checked_dims(input, dim)
    if not dims:
        return index_add(input[None], 0, index, source.reshape(-1), alpha=alpha)[0]
    _check_index(index, "index")
    if not isinstance(source, Tensor) or source.dtype != input.dtype:
        raise TypeError(f"source must be a Tensor of {input.dtype}; got {getattr(source, 'dtype', type(source))}")
    wanted = [*input.shape[: dims[0]], index.numel(), *input.shape[dims[0] + 1 :]]
    if index.ndim > 1 or list(source.shape) != wanted:
        raise ValueError(
            f"index must be a vector, and source have shape {wanted}; got {list(index.shape)} and {list(source.shape)}"
        )
    dtype = computing_type(input.dtype)
    terms = source if alpha == 1 else source.to(dtype) * alpha
    sums = _sum_by_index(terms.movedim(dims[0], 0), index.reshape(-1), input.shape[dims[0]], dtype, True)
    return (input + sums.movedim(0, dims[0])).to(input.dtype)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """As `torch.nn.functional.embedding`, with a dense gradient."""
    if max_norm is not None or scale_grad_by_freq or sparse:
        raise ValueError("embedding has no max_norm, scale_grad_by_freq or sparse")
    _check_index(input, "input")
    if not isinstance(weight, Tensor) or weight.ndim != 2:
        raise ValueError(f"weight must be a Tensor of 2 dimensions; got {getattr(weight, 'shape', type(weight))}")
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise IndexError(f"padding_idx {padding_idx} is out of range for {len(weight)} rows")
    padding = None if padding_idx is None else padding_idx % len(weight)
    return _select_rows(weight, input.reshape(-1), padding).view(*input.shape, weight.shape[1])


def _check_index(index: Tensor, name: str) -> None:
    if not isinstance(index, Tensor) or index.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must be a Tensor of int32 or int64; got {getattr(index, 'dtype', type(index))}")


def _topk_kernel(input: Tensor, k: int, dim: int, largest: bool) -> Any:
    return _native.topk(input, k, dim, largest=largest, threads=get_num_threads())


def _fake_topk(input: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    shape = [*input.shape[:dim], k, *input.shape[dim + 1 :]]
    return input.new_empty(shape), input.new_empty(shape, dtype=torch.int64)


def _save_topk(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.shape, ctx.dim = inputs[0].shape, inputs[2]
    ctx.save_for_backward(output[1])


def _topk_backward(ctx: Any, grad: Tensor, _: Tensor | None) -> tuple[Tensor | None, ...]:
    return grad.new_zeros(ctx.shape).scatter_(ctx.dim, ctx.saved_tensors[0], grad), None, None, None


def _sum_kernel(values: Tensor, index: Tensor, size: int, dtype: torch.dtype, is_addend: bool) -> Any:
    """If the sums are to be added to something, an empty one is -0, which changes nothing."""
    check_one_device(values, index=index)
    status = values.new_empty(1, dtype=torch.int32) if values.is_cuda else None
    fill = -0.0 if is_addend else None
    try:
        sums = scatter_reduce(
            values, index, "sum", size=size, fill=fill, dtype=dtype, status=status, threads=get_num_threads()
        )
    except ValueError as error:
        if "has the index" in str(error):
            raise IndexError(str(error)) from None
        raise
    if status is not None:
        # Raising here would wait for the stream. PyTorch's own function asserts on the device too.
        torch._assert_async(status < 0, "foldsmith.torch: an index is out of range")
    return sums


def _fake_sum(values: Tensor, index: Tensor, size: int, dtype: torch.dtype, is_addend: bool) -> Tensor:
    check_one_device(values, index=index)
    return values.new_empty(size, *values.shape[1:], dtype=dtype)


def _save_sum(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.dtype = inputs[0].dtype
    ctx.save_for_backward(inputs[1])


def _sum_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _select_rows(grad, ctx.saved_tensors[0], None).to(ctx.dtype), None, None, None, None


def _select_kernel(table: Tensor, index: Tensor, padding: int | None) -> Tensor:
    return table.index_select(0, index).contiguous()


def _save_selection(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.size, ctx.padding = inputs[0].shape[0], inputs[2]
    ctx.save_for_backward(inputs[1])


def _select_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return embedding_gradient(grad, ctx.saved_tensors[0], ctx.size, ctx.padding), None, None


def embedding_gradient(grad: Tensor, index: Tensor, rows: int, padding: int | None) -> Tensor:
    sums = _sum_by_index(grad, index, rows, grad.dtype, False)
    if padding is not None:
        sums[padding].zero_()
    return sums


_topk = define("topk", "(Tensor input, SymInt k, int dim, bool largest) -> (Tensor, Tensor)", _topk_kernel, _fake_topk)
_sum_by_index: Callable[[Tensor, Tensor, int, torch.dtype, bool], Tensor] = define(
    "sum_by_index",
    "(Tensor values, Tensor index, SymInt size, ScalarType dtype, bool is_addend) -> Tensor",
    _sum_kernel,
    _fake_sum,
)
_select_rows: Callable[[Tensor, Tensor, int | None], Tensor] = define(
    "select_rows", "(Tensor table, Tensor index, SymInt? padding) -> Tensor", _select_kernel, _select_kernel
)
define_gradient("topk", _save_topk, _topk_backward)
define_gradient("sum_by_index", _save_sum, _sum_backward)
define_gradient("select_rows", _save_selection, _select_backward)
