"""`cross_entropy`, with its operator and its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.nn._reduction import legacy_get_string

from foldsmith.torch import _layer_steps
from foldsmith.torch._dims import Dims
from foldsmith.torch._dispatch import check_one_device, define, define_gradient
from foldsmith.torch._dtypes import computing_type, float_result
from foldsmith.torch._formulas import OutputType, formula, gradients

_TARGET_TYPES = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """As `torch.nn.functional.cross_entropy`, for a target of class indices."""
    if size_average is not None or reduce is not None:
        reduction = legacy_get_string(size_average, reduce)
    _check_tensors(input, target, weight)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none'; got {reduction!r}")
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1; got {label_smoothing}")
    if not isinstance(ignore_index, int):
        if not isinstance(ignore_index, Integral):
            raise TypeError(f"ignore_index must be an int; got {type(ignore_index).__name__}")
        ignore_index = int(ignore_index)
    dtype = float_result("cross_entropy", input)
    loss: Tensor = _cross_entropy(input, target, weight, ignore_index, label_smoothing, reduction, dtype)[0]
    return loss


def _check_tensors(input: Tensor, target: Tensor, weight: Tensor | None) -> None:
    if not isinstance(input, Tensor) or not isinstance(target, Tensor):
        raise TypeError(f"input and target must be Tensors; got {type(input).__name__} and {type(target).__name__}")
    if weight is not None and not isinstance(weight, Tensor):
        raise TypeError(f"weight must be a Tensor; got {type(weight).__name__}")
    if target.dtype not in _TARGET_TYPES:
        raise TypeError(f"target must hold class indices, which are integers; got {target.dtype}")
    shape, dim = tuple(input.shape), _class_dim(input)
    # PyTorch also takes a target of shape (1,) for an input without a batch.
    if not shape or (target.shape != shape[:dim] + shape[dim + 1 :] and (dim or target.shape != (1,))):
        raise ValueError(
            f"target has shape {list(target.shape)}, which is not that of input, {list(shape)}, without its classes"
        )
    if weight is not None and weight.shape != (shape[dim],):
        raise ValueError(f"weight has shape {list(weight.shape)}, but input has {shape[dim]} classes")
    if weight is not None and weight.requires_grad and is_grad_enabled():
        raise ValueError("cross_entropy has no gradient for weight, so it must not require one")


def _class_dim(input: Tensor) -> int:
    return 1 if input.ndim > 1 else 0


def _along_classes(weight: Tensor | None, input: Tensor) -> Tensor | None:
    return weight if weight is None or input.ndim <= 2 else weight.view(weight.shape[0], *[1] * (input.ndim - 2))


def _class_type(input: Tensor) -> torch.dtype:
    return torch.int32 if input.shape[_class_dim(input)] < 2**31 else torch.int64


def _kernel(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    smoothing: float,
    reduction: str,
    dtype: torch.dtype,
) -> tuple[Tensor, ...]:
    """Returns the loss, and for its gradient each row's weight, statistics and class, and the factor of a mean."""
    dim, wide, is_mean = _class_dim(input), computing_type(dtype), reduction == "mean"
    target_weight = None
    if weight is not None and input.shape[dim]:
        # The kernel would search each row for this, which is work for each element. It still refuses a bad target.
        target_weight = weight.take(target.long().clamp(0, input.shape[dim] - 1))
    loss_type, flag_type = dtype if reduction == "none" else wide, torch.bool if input.is_cuda else None
    dtypes = (loss_type, wide, flag_type, wide, wide, _class_type(input))
    class_weights = _along_classes(weight, input) if smoothing else None
    operands = (input, target, ignore_index, target_weight, class_weights, smoothing or None)
    try:
        loss, row_weights, are_valid, *saved = _outputs("cross_entropy", (dim,), dtypes, operands)
    except ValueError:
        if input.is_cpu and target.is_cpu:
            _refuse_bad_target(target.long(), input.shape[dim], ignore_index)
        raise

    mean_factor = None
    if reduction != "none":
        total_types = (dtype, wide if is_mean else None, flag_type)
        per_row = (loss, row_weights if is_mean else None, are_valid)
        loss, mean_factor, are_valid = _outputs("total_loss", None, total_types, per_row)
    if are_valid is not None:
        # Raising here would wait for the stream. PyTorch's own function asserts on the device too.
        all_valid = are_valid if are_valid.numel() == 1 else are_valid.all()
        torch._assert_async(all_valid, "foldsmith.torch.cross_entropy: a target is out of range")
    return loss, row_weights, *saved, loss.new_empty(0) if mean_factor is None else mean_factor


def _outputs(name: str, dims: Dims | None, dtypes: Sequence[OutputType], operands: Sequence[Any]) -> list[Any]:
    """Runs a formula, and returns its outputs with None for each that has no type."""
    wanted = iter(formula(name, dims, *dtypes)(*operands))
    return [None if dtype is None else next(wanted) for dtype in dtypes]


def _refuse_bad_target(target: Tensor, classes: int, ignore_index: int) -> None:
    """The kernel's error does not say what the target was, and is not of the type that PyTorch raises."""
    bad = target[((target < 0) | (target >= classes)) & (target != ignore_index)]
    if len(bad):
        raise IndexError(f"target {int(bad[0])} is out of range for {classes} classes") from None


def _fake(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    smoothing: float,
    reduction: str,
    dtype: torch.dtype,
) -> tuple[Tensor, ...]:
    check_one_device(input, target=target, weight=weight)
    rows, wide = target.shape if input.ndim > 1 else (), computing_type(dtype)
    loss = input.new_empty(rows if reduction == "none" else (), dtype=dtype)
    mean_factor = input.new_empty((), dtype=wide) if reduction == "mean" else loss.new_empty(0)
    per_row = (input.new_empty(rows, dtype=each) for each in (wide, wide, wide, _class_type(input)))
    return loss, *per_row, mean_factor


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, _, weight, _, ctx.smoothing, reduction, _ = inputs
    _, row_weights, maximum, factor, classes, mean_factor = output
    target_weight = None if weight is None else row_weights
    ctx.save_for_backward(
        x, mean_factor if reduction == "mean" else None, maximum, factor, classes, target_weight, weight
    )
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad: Tensor | None, *unused: Tensor | None) -> tuple[Tensor | None, ...]:
    if grad is None:
        return (None,) * 7
    x, mean_factor, maximum, factor, classes, target_weight, weight = ctx.saved_tensors
    dim, weight, smoothing = _class_dim(x), _along_classes(weight, x), ctx.smoothing
    if is_grad_enabled():
        grad = (grad if mean_factor is None else grad * mean_factor).expand(classes.shape).unsqueeze(dim)
        x_grad = _layer_steps.cross_entropy(x, grad, classes.long().unsqueeze(dim), weight, dim, smoothing).to(x.dtype)
    else:
        operands = (x, grad, mean_factor, maximum, factor, classes, target_weight, weight if smoothing else None)
        (x_grad,) = gradients("cross_entropy_gradient", operands, (smoothing,) if smoothing else (), (dim,), x.dtype)
    return x_grad, *[None] * 6


_cross_entropy = define(
    "cross_entropy",
    "(Tensor input, Tensor target, Tensor? weight, int ignore_index, float label_smoothing, str reduction, "
    "ScalarType dtype) -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    _kernel,
    _fake,
)
define_gradient("cross_entropy", _save, _backward)
