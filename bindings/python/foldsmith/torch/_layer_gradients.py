"""The backward passes of softmax and the norms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, is_grad_enabled

from foldsmith.torch import _layer_steps, _operators
from foldsmith.torch._dims import Dims, with_dims
from foldsmith.torch._dispatch import define_gradient
from foldsmith.torch._dtypes import widened
from foldsmith.torch._formulas import OutputType, gradients
from foldsmith.torch._scaling import normalising_scale


class NormPass(NamedTuple):
    """What a norm's forward pass took and found."""

    formula: str
    """`norm`, or one of the two for a batch norm, whose parameters have a value for each row."""
    x: Tensor
    weight: Tensor | None
    mean: Tensor | None
    rstd: Tensor
    eps: float
    dims: Dims
    parameter_dims: Dims
    """The dimensions along which the weight and the bias repeat."""
    weight_offset: float = 0


def save_norm(ctx: Any, x: Tensor, weight: Tensor | None, bias: Tensor | None, statistics: Sequence[Tensor]) -> None:
    ctx.save_for_backward(x, weight, *statistics)
    ctx.dtypes = [None if each is None else each.dtype for each in (x, weight, bias)]
    ctx.set_materialize_grads(False)


def norm_gradients(ctx: Any, norm: NormPass, grad: Tensor, are_needed: Sequence[bool]) -> list[Tensor | None]:
    """The gradients of the input, the weight and the bias. The last two lack the dimensions along which they repeat."""
    dtypes = [dtype if is_needed else None for dtype, is_needed in zip(ctx.dtypes, are_needed, strict=True)]
    differentiate = _in_steps if is_grad_enabled() else _fused
    if norm.eps != 0 or norm.formula == "eval_batch_norm":
        return differentiate(norm, grad, dtypes)
    # Without epsilon the saved `rstd` may have overflowed, but scaling the input does not change the output.
    scale = normalising_scale(norm.x, norm.dims)
    x, mean = norm.x * scale, None
    if norm.mean is None:
        _, rstd = torch.ops.foldsmith.rms_norm(x.detach(), norm.dims, None, 0.0)
    else:
        _, mean, rstd = torch.ops.foldsmith.layer_norm(x.detach(), norm.dims, None, None, 0.0)
    scaled_dtypes = [None if dtypes[0] is None else x.dtype, *dtypes[1:]]
    x_grad, *others = differentiate(norm._replace(x=x, mean=mean, rstd=rstd), grad, scaled_dtypes)
    return [None if x_grad is None else (x_grad * scale).to(norm.x.dtype), *others]


def _fused(norm: NormPass, grad: Tensor, dtypes: Sequence[OutputType]) -> list[Tensor | None]:
    name, x, weight, mean, rstd, _, dims, parameter_dims, offset = norm
    found: list[Tensor] = []
    if name != "norm":
        found += gradients(name, (x, grad, mean, rstd, weight), (), dims, *dtypes)
    else:
        # The parameters' sums run across the rows, so the documented order keeps them out of the input's kernel.
        if dtypes[0] is not None:
            found += gradients(name, (x, grad, mean, rstd, weight), (offset,) if offset else (), dims, dtypes[0])
        if dtypes[1] is not None or dtypes[2] is not None:
            operands = (x, grad, *_statistics_with_dims(norm), None)
            found += gradients(name, operands, (), parameter_dims, None, *dtypes[1:])
    return [None if dtype is None else found.pop(0) for dtype in dtypes]


def _statistics_with_dims(norm: NormPass) -> tuple[Tensor | None, Tensor]:
    shape, dims = norm.x.shape, norm.dims
    return None if norm.mean is None else with_dims(norm.mean, shape, dims), with_dims(norm.rstd, shape, dims)


def _in_steps(norm: NormPass, grad: Tensor, dtypes: Sequence[OutputType]) -> list[Tensor | None]:
    x, weighted = widened(norm.x), (grad := widened(grad))
    if norm.weight is not None:
        weight = norm.weight if norm.formula == "norm" else with_dims(norm.weight, x.shape, norm.dims)
        weighted = grad * (widened(weight) + norm.weight_offset)
    mean, rstd = _statistics_with_dims(norm)
    if has_own_statistics := norm.formula != "eval_batch_norm":
        mean, rstd = _layer_steps.norm_statistics(x, norm.dims, norm.eps, mean, rstd)
    y = _layer_steps.normalised(x, mean, rstd)
    if has_own_statistics:
        weighted = _layer_steps.through_statistics(weighted, y, norm.dims, is_centred=mean is not None)
    parameter_grads = [
        None if dtype is None else _operators.sum(terms, norm.parameter_dims, False, dtype)
        for terms, dtype in zip((grad * y, grad), dtypes[1:], strict=True)
    ]
    return [None if dtypes[0] is None else (weighted * rstd).to(dtypes[0]), *parameter_grads]


def _define_softmax(name: str) -> None:
    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(output)
        ctx.dims = inputs[1]

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (output,) = ctx.saved_tensors
        if is_grad_enabled():
            return getattr(_layer_steps, name)(widened(output), widened(grad), ctx.dims).to(output.dtype), None
        return gradients(name, (output, grad), (), ctx.dims, output.dtype)[0], None

    define_gradient(name, save, backward)


def _define_norm(name: str, *, has_bias: bool = False, has_offset: bool = False) -> None:
    """The operator takes the input, the dimensions and the weight, then any bias or offset, and last epsilon."""

    def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        x, ctx.dims, weight, *_, ctx.eps = inputs
        bias, ctx.offset = inputs[3] if has_bias else None, inputs[3] if has_offset else 0
        if weight is not None and bias is not None and weight.shape != bias.shape:
            raise ValueError(f"weight has shape {list(weight.shape)}, but bias has shape {list(bias.shape)}")
        ctx.parameter_shape = weight.shape if weight is not None else bias.shape if bias is not None else ()
        save_norm(ctx, x, weight, bias, output[1:])
        ctx.mark_non_differentiable(*output[1:])

    def backward(ctx: Any, grad: Tensor | None, *unused: Tensor | None) -> tuple[Tensor | None, ...]:
        needs, shape = ctx.needs_input_grad, ctx.parameter_shape
        if grad is None:
            return (None,) * len(needs)
        x, weight, *mean, rstd = ctx.saved_tensors
        repeats = _broadcast_dims(shape, x)
        norm = NormPass("norm", x, weight, mean[0] if mean else None, rstd, ctx.eps, ctx.dims, repeats, ctx.offset)
        x_grad, *sums = norm_gradients(ctx, norm, grad, (needs[0], needs[2], has_bias and needs[3]))
        weight_grad, bias_grad = (
            each if each is None or each.ndim == len(shape) else each.view(shape) for each in sums
        )
        return (x_grad, None, weight_grad, bias_grad, None)[: len(needs)]

    define_gradient(name, save, backward)


def _broadcast_dims(shape: Sequence[int], x: Tensor) -> list[int]:
    """The dimensions of `x` along which a parameter of this shape repeats."""
    added = x.ndim - len(shape)
    return [dim for dim in range(x.ndim) if dim < added or shape[dim - added] != x.shape[dim]]


def define_all() -> None:
    _define_softmax("softmax")
    _define_softmax("log_softmax")
    _define_norm("rms_norm")
    _define_norm("offset_rms_norm", has_offset=True)
    _define_norm("layer_norm", has_bias=True)
