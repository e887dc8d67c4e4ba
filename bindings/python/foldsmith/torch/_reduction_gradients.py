"""The backward passes of the reductions. Each is one fused kernel, unless autograd has to record its steps."""

from __future__ import annotations

from typing import Any

import torch
from torch import Size, Tensor, is_grad_enabled

from foldsmith.torch import _reduction_steps
from foldsmith.torch._dims import Dims, checked_dims, with_dims
from foldsmith.torch._dispatch import define_gradient
from foldsmith.torch._dtypes import widened
from foldsmith.torch._formulas import gradients


def _define_from_values(name: str, reducer: str) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[0], output)
        ctx.dims = inputs[1]

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        x, result = ctx.saved_tensors
        if not is_grad_enabled():
            return gradients(reducer, (x, grad, result), (), ctx.dims, x.dtype)[0], None, None, None
        grad, result = (with_dims(each, x.shape, ctx.dims) for each in (grad, result))
        return _reduction_steps.FROM_VALUES[name](widened(grad), x, result, ctx.dims).to(x.dtype), None, None, None

    define_gradient(name, save, backward)


def _define_skipping_nan(name: str, *, averages: bool) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(inputs[0])
        ctx.dims = inputs[1]

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        (x,) = ctx.saved_tensors
        if is_grad_enabled():
            return _reduction_steps.skipping_nan(grad, x, ctx.dims, averages=averages).to(x.dtype), None, None, None
        return gradients(name, (x, grad, None), (), ctx.dims, x.dtype)[0], None, None, None

    define_gradient(name, save, backward)


def _define_from_shape(name: str, *, averages: bool) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.shape, ctx.dtype, ctx.dims = inputs[0].shape, inputs[0].dtype, inputs[1]

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        grad = _averaged(grad, ctx.shape, ctx.dims, ctx.dtype) if averages else grad.to(ctx.dtype)
        return with_dims(grad, ctx.shape, ctx.dims).expand(ctx.shape), None, None, None

    define_gradient(name, save, backward)


def _averaged(grad: Tensor, shape: Size, dims: Dims, dtype: torch.dtype) -> Tensor:
    """The gradient of a mean, once for each row."""
    if is_grad_enabled():
        return _reduction_steps.averaged(grad, shape, dims).to(dtype)
    # The formula needs only the shape of the input, which was not saved.
    stand_in = with_dims(grad, shape, dims).expand(shape)
    return gradients("mean", (stand_in, grad, None), (), dims, None, dtype)[0]


def _define_spread(name: str, reducer: str) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
        x, ctx.dims, _, ctx.correction = inputs
        ctx.save_for_backward(x, output[0] if reducer == "std" else None)
        # An unused result must add nothing, and zero times its derivative can be NaN.
        ctx.set_materialize_grads(False)

    def backward(ctx: Any, grad: Tensor | None, mean_grad: Tensor | None) -> tuple[Tensor | None, None, None, None]:
        (x, std), dims, x_grad = ctx.saved_tensors, ctx.dims, None
        if grad is not None and is_grad_enabled():
            x_grad = _reduction_steps.spread(grad, mean_grad, x, std, dims, ctx.correction).to(x.dtype)
        elif grad is not None:
            (x_grad,) = gradients(reducer, (x, grad, std, mean_grad), (ctx.correction,), dims, x.dtype)
        elif mean_grad is not None:
            x_grad = with_dims(_averaged(mean_grad, x.shape, dims, x.dtype), x.shape, dims).expand(x.shape)
        return x_grad, None, None, None

    define_gradient(name, save, backward)


def _define_pick() -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, ctx.dim, indices = inputs
        ctx.save_for_backward(x, indices)

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        x, indices = ctx.saved_tensors
        if is_grad_enabled():
            return grad.new_zeros(x.shape).scatter_add(ctx.dim, indices, grad), None, None
        return gradients("argmax", (x, grad, indices), (), checked_dims(x, ctx.dim), x.dtype)[0], None, None

    define_gradient("_pick", save, backward)


def define_all() -> None:
    _define_from_shape("sum", averages=False)
    _define_from_shape("mean", averages=True)
    _define_skipping_nan("nansum", averages=False)
    _define_skipping_nan("nanmean", averages=True)
    _define_spread("var_mean", "var")
    _define_spread("std_mean", "std")
    _define_pick()
    for name in _reduction_steps.FROM_VALUES:
        _define_from_values(name, {"amax": "max", "amin": "min"}.get(name, name))
    # These have none, but their kernels must run below autograd too.
    for name in ("argmax", "argmin", "any", "all"):
        define_gradient(name, lambda ctx, inputs, output: None, lambda ctx, grad: (None,) * 4)
