"""`group_norm` and `batch_norm`, whose parameters have a value for each channel, with their operators and gradients."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor, get_num_threads, is_grad_enabled

from foldsmith import _native
from foldsmith.torch._dims import Dims
from foldsmith.torch._dispatch import check_one_device, define, define_gradient
from foldsmith.torch._dtypes import computing_type
from foldsmith.torch._formulas import formula
from foldsmith.torch._layer_gradients import NormPass, norm_gradients, save_norm
from foldsmith.torch._layers import as_result_type

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """As `torch.nn.functional.group_norm`."""
    _check_channels(input, weight=weight, bias=bias)
    if not isinstance(num_groups, (int, torch.SymInt, Integral)):
        raise TypeError(f"num_groups must be an int; got {type(num_groups).__name__}")
    if num_groups <= 0 or input.shape[1] % num_groups:
        raise ValueError(f"num_groups must be a divisor of the {input.shape[1]} channels; got {num_groups}")
    input = as_result_type("group_norm", input, None)
    output: Tensor = _group_norm(input, num_groups, weight, bias, eps)[0]
    return output


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """As `torch.nn.functional.batch_norm`."""
    _check_channels(input, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias)
    running = [each for each in (running_mean, running_var) if each is not None]
    if len(running) == 1 or not (running or training):
        raise ValueError("running_mean and running_var must both be given; in training, both may be None")
    if not all(each.is_floating_point() for each in running):
        raise TypeError(f"running_mean and running_var must be floats; got {running[0].dtype} and {running[1].dtype}")
    if is_grad_enabled() and any(each.requires_grad for each in running):
        raise ValueError("batch_norm has no gradient for running_mean and running_var, so they must not require one")
    if training and input.numel() == input.shape[1] != 0:
        raise ValueError(f"training needs more than one value for each channel; input has shape {list(input.shape)}")
    # The kernel would take a tensor here too, and broadcast it.
    for name, number in (("momentum", momentum), ("eps", eps)):
        if not isinstance(number, (float, int, torch.SymFloat, Real)):
            raise TypeError(f"{name} must be a number; got {type(number).__name__}")
    input = as_result_type("batch_norm", input, None)
    outputs: tuple[Tensor, ...] = _batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps)
    # An operator that changed its arguments could not have a gradient.
    if training and running and input.numel():
        torch._foreach_copy_(running, outputs[3:])
    return outputs[0]


def _check_channels(input: Tensor, **per_channel: Tensor | None) -> None:
    if not isinstance(input, Tensor):
        raise TypeError(f"input must be a Tensor; got {type(input).__name__}")
    if input.ndim < 2:
        raise ValueError(f"input must have a batch and channels as its first dimensions; got {list(input.shape)}")
    for name, tensor in per_channel.items():
        if tensor is not None and not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a Tensor; got {type(tensor).__name__}")
        if tensor is not None and tensor.shape != (input.shape[1],):
            raise ValueError(f"{name} has shape {list(tensor.shape)}, but input has {input.shape[1]} channels")


def _new_output(input: Tensor) -> Tensor:
    """Channels-last if the input is, and otherwise contiguous."""
    is_channels_last = input.ndim in _CHANNELS_LAST and not input.is_contiguous() and input.stride(1) == 1
    layout = _CHANNELS_LAST[input.ndim] if is_channels_last else torch.contiguous_format
    return torch.empty_like(input, memory_format=layout)


def _in_groups(x: Tensor, groups: int) -> Tensor:
    return x.view(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])


def _parameter_in_groups(parameter: Tensor | None, groups: int, rank: int) -> Tensor | None:
    """A view that broadcasts to the groups of an input of this rank."""
    return None if parameter is None else parameter.view(groups, parameter.shape[0] // groups, *[1] * (rank - 2))


def _group_norm_kernel(input: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    output, rank = _new_output(input), input.ndim
    _, mean, rstd = _native.layer_norm(
        _in_groups(input, groups),
        _parameter_in_groups(weight, groups, rank),
        _parameter_in_groups(bias, groups, rank),
        eps,
        axis=tuple(range(2, rank + 1)),
        return_stats=True,
        out=(_in_groups(output, groups), None, None),
        threads=get_num_threads(),
    )
    return output, mean, rstd


def _fake_group_norm(input: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    check_one_device(input, weight=weight, bias=bias)
    statistics = (input.new_empty(input.shape[0], groups, dtype=computing_type(input.dtype)) for _ in range(2))
    return _new_output(input), *statistics


def _save_group_norm(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, ctx.groups, weight, bias, ctx.eps = inputs
    save_norm(ctx, x, weight, bias, output[1:])
    ctx.mark_non_differentiable(*output[1:])


def _group_norm_backward(ctx: Any, grad: Tensor | None, *unused: Tensor | None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 5
    (x, weight, mean, rstd), groups, needs = ctx.saved_tensors, ctx.groups, ctx.needs_input_grad
    weight, spatial = _parameter_in_groups(weight, groups, x.ndim), range(3, x.ndim + 1)
    norm = NormPass("norm", _in_groups(x, groups), weight, mean, rstd, ctx.eps, (2, *spatial), (0, *spatial))
    x_grad, *sums = norm_gradients(ctx, norm, _in_groups(grad, groups), (needs[0], needs[2], needs[3]))
    weight_grad, bias_grad = (None if each is None else each.flatten() for each in sums)
    return None if x_grad is None else x_grad.flatten(1, 2), None, weight_grad, bias_grad, None


def _all_but_channels(input: Tensor) -> Dims:
    return (0, *range(2, input.ndim))


def _batch_norm_kernel(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    dtypes = [input.dtype, computing_type(input.dtype), computing_type(input.dtype)]
    if training and running_mean is not None and running_var is not None:
        dtypes += [running_mean.dtype, running_var.dtype]
    out = None if input.is_contiguous() else [_new_output(input), *(None for _ in dtypes[1:])]
    run = formula("batch_norm", _all_but_channels(input), *dtypes)
    outputs = run(input, weight, bias, running_mean, running_var, eps, momentum if training else None, out=out)
    return outputs if len(outputs) == 5 else (*outputs, input.new_empty(0), input.new_empty(0))


def _fake_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    check_one_device(input, weight=weight, bias=bias, running_mean=running_mean, running_var=running_var)
    statistics = (input.new_empty(input.shape[1], dtype=computing_type(input.dtype)) for _ in range(2))
    running = (running_mean, running_var)
    updated = (each.new_empty(each.shape) if training and each is not None else input.new_empty(0) for each in running)
    return _new_output(input), *statistics, *updated


def _save_batch_norm(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, weight, bias, _, _, ctx.training, _, ctx.eps = inputs
    save_norm(ctx, x, weight, bias, output[1:3])
    ctx.mark_non_differentiable(*output[1:])


def _batch_norm_backward(ctx: Any, grad: Tensor | None, *unused: Tensor | None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 8
    x, weight, mean, rstd = ctx.saved_tensors
    name, dims = "training_batch_norm" if ctx.training else "eval_batch_norm", _all_but_channels(x)
    norm = NormPass(name, x, weight, mean, rstd, ctx.eps, dims, dims)
    return *norm_gradients(ctx, norm, grad, ctx.needs_input_grad[:3]), *[None] * 5


_group_norm = define(
    "group_norm",
    "(Tensor input, int groups, Tensor? weight, Tensor? bias, float eps) -> (Tensor output, Tensor mean, Tensor rstd)",
    _group_norm_kernel,
    _fake_group_norm,
)
_batch_norm = define(
    "batch_norm",
    "(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, "
    "float momentum, float eps) -> (Tensor output, Tensor mean, Tensor rstd, Tensor next_mean, Tensor next_var)",
    _batch_norm_kernel,
    _fake_batch_norm,
)
define_gradient("group_norm", _save_group_norm, _group_norm_backward)
define_gradient("batch_norm", _save_batch_norm, _batch_norm_backward)
