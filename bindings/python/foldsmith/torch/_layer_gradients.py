"""The gradients of softmax and the norms."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from foldsmith.torch import _formulas, _operators
from foldsmith.torch._dims import Dims, with_dims
from foldsmith.torch._dispatch import define_gradient
from foldsmith.torch._dtypes import widened
from foldsmith.torch._scaling import exponent_limit, exponent_of, power_of_two


def _define_softmax(name: str) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(output)
        ctx.dims = inputs[1]

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (output,) = ctx.saved_tensors
        return _formulas.evaluate(name, [output, grad], ctx.dims, output.dtype), None

    define_gradient(name, save, backward)


def _define_norm(name: str, *, is_centred: bool) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        x, ctx.dims, weight, *_, ctx.eps = inputs
        if is_centred and (bias := inputs[3]) is not None:
            ctx.bias_shape, ctx.bias_dtype = bias.shape, bias.dtype
        ctx.save_for_backward(x, weight, *output[1:])
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)

    def backward(ctx: Any, grad: Tensor | None, *unused: Tensor | None) -> tuple[Tensor | None, ...]:
        grads: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        if grad is None:
            return tuple(grads)
        x, weight, *statistics = ctx.saved_tensors
        input_type, scale = x.dtype, None
        if ctx.eps == 0:
            # Without epsilon the saved `rstd` may have overflowed, but scaling the input does not change the output.
            scale = _formulas.normalising_scale(x, ctx.dims)
            x, no_parameters = x * scale, [None, None] if is_centred else [None]
            _, *statistics = getattr(torch.ops.foldsmith, name)(x.detach(), ctx.dims, *no_parameters, 0.0)
        statistics = [with_dims(each, x.shape, ctx.dims) for each in statistics]
        if torch.is_grad_enabled():
            statistics = _differentiable_statistics(widened(x), ctx.dims, ctx.eps, statistics)
        operands = [x, grad, *statistics]
        if ctx.needs_input_grad[0]:
            factor = x.new_ones(()) if weight is None else weight
            x_grad = _formulas.evaluate(name, [*operands, factor], ctx.dims, x.dtype)
            grads[0] = x_grad if scale is None else (x_grad * scale).to(input_type)
        if ctx.needs_input_grad[2]:
            rows = _broadcast_dims(weight.shape, x)
            grads[2] = _formulas.evaluate(f"{name}_weight", operands, rows, weight.dtype).view(weight.shape)
        if is_centred and ctx.needs_input_grad[3]:
            rows = _broadcast_dims(ctx.bias_shape, x)
            grads[3] = _operators.sum(grad, rows, False, ctx.bias_dtype).view(ctx.bias_shape)
        return tuple(grads)

    define_gradient(name, save, backward)


def _broadcast_dims(shape: torch.Size, x: Tensor) -> list[int]:
    """The dimensions of `x` along which a parameter of this shape repeats."""
    added = x.ndim - len(shape)
    return [dim for dim in range(x.ndim) if dim < added or shape[dim - added] != x.shape[dim]]


def _differentiable_statistics(x: Tensor, dims: Dims, eps: float, saved: list[Tensor]) -> list[Tensor]:
    """To autograd the saved ones are constants, which would make a second derivative wrong.

    They still tell how to scale `x` so that its squares stay in range.
    """
    exponent = exponent_of(saved[-1])
    if is_centred := len(saved) == 2:
        # A row of equal values may be huge though its spread is small.
        exponent = exponent.minimum(exponent_limit(x.dtype) - exponent_of(saved[0]))
    scale = power_of_two(exponent, x.dtype)
    x, scaled_eps = x * scale, eps * scale * scale
    if not is_centred:
        return [(_operators.mean(x * x, dims, True, x.dtype) + scaled_eps).rsqrt() * scale]
    var, mean = _operators.var_mean(x, dims, True, 0.0)
    return [mean / scale, (var + scaled_eps).rsqrt() * scale]


def define_all() -> None:
    _define_softmax("softmax")
    _define_softmax("log_softmax")
    _define_norm("rms_norm", is_centred=False)
    _define_norm("layer_norm", is_centred=True)
