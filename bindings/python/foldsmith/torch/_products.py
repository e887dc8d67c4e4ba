"""`matmul` and `linear`, with their operator and its gradient."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from foldsmith import _native
from foldsmith.torch import _reductions
from foldsmith.torch._dispatch import check_one_device, define, define_gradient
from foldsmith.torch._dtypes import of_one_float_type


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """As `torch.matmul`, for floats."""
    return _product(*of_one_float_type("matmul", input=input, other=other))


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`."""
    input, weight, bias = of_one_float_type("linear", input=input, weight=weight, bias=bias)
    if not 1 <= weight.ndim <= 2:
        raise ValueError(f"weight must have 1 or 2 dimensions; got {list(weight.shape)}")
    return _product(input, weight.t(), bias)


def _product(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    product: Tensor = _matmul(a, b, bias)
    return product


def _fake(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    check_one_device(a, other=b, bias=bias)
    return a.new_empty(torch.matmul(a, b).shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, bias = inputs
    ctx.save_for_backward(a if ctx.needs_input_grad[1] else None, b if ctx.needs_input_grad[0] else None)
    ctx.shapes = a.shape, b.shape, None if bias is None else bias.shape


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (a, b), (a_shape, b_shape, bias_shape), needs = ctx.saved_tensors, ctx.shapes, ctx.needs_input_grad
    bias_grad = summed_to(grad, bias_shape) if needs[2] else None
    # A vector counts as a matrix of one column, or of one row.
    if len(b_shape) == 1:
        grad, b = grad.unsqueeze(-1), None if b is None else b.unsqueeze(-1)
    if len(a_shape) == 1:
        grad, a = grad.unsqueeze(-2), None if a is None else a.unsqueeze(-2)
    a_grad = summed_to(_product(grad, b.mT), a_shape) if needs[0] else None
    if not needs[1]:
        return a_grad, None, bias_grad
    if len(b_shape) > 2:
        return a_grad, summed_to(_product(a.mT, grad), b_shape), bias_grad
    # One dot over the whole batch. Its transpose has the same bits, and the layout of a linear layer's weight.
    return a_grad, _product(grad.flatten(0, -2).mT, a.flatten(0, -2)).mT.reshape(b_shape), bias_grad


def summed_to(grad: Tensor, shape: torch.Size) -> Tensor:
    """Sums a gradient over the dimensions along which a tensor of `shape` was broadcast."""
    leading = grad.ndim - len(shape)
    dims = [dim for dim in range(grad.ndim) if dim < leading or (shape[dim - leading] == 1 and grad.shape[dim] != 1)]
    return _reductions.sum(grad, dims, dtype=grad.dtype).reshape(shape) if dims else grad


_matmul = define("matmul", "(Tensor input, Tensor other, Tensor? bias) -> Tensor", _native.matmul_kernel, _fake)
define_gradient("matmul", _save, _backward)
