"""`scaled_dot_product_attention`, with its operators and its gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor, get_num_threads, is_grad_enabled

from foldsmith import _native
from foldsmith.torch._dims import broadcast_shapes
from foldsmith.torch._dispatch import check_one_device, define, define_gradient
from foldsmith.torch._dtypes import of_one_float_type


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """As `torch.nn.functional.scaled_dot_product_attention`, without dropout."""
    query, key, value = of_one_float_type("attention", query=query, key=key, value=value)
    if dropout_p != 0:
        raise ValueError(f"attention has no dropout, whose random numbers differ between devices; got {dropout_p}")
    if attn_mask is not None:
        if not isinstance(attn_mask, Tensor):
            raise TypeError(f"attn_mask must be a Tensor; got {type(attn_mask).__name__}")
        if attn_mask.requires_grad and is_grad_enabled():
            raise ValueError("attention has no gradient for attn_mask, so it must not require one")
    shape, key_shape = query.shape, key.shape
    are_alike = len(shape) == len(key_shape) == 4 and key_shape[:2] == value.shape[:-2] and shape[0] == key_shape[0]
    if are_alike and (enable_gqa or shape[1] == key_shape[1]):
        return _attention(query, key, value, attn_mask, is_causal, scale)
    leading, tensors = _with_four_dimensions(query, key, value, attn_mask, enable_gqa)
    output = _attention(*tensors, is_causal, scale)
    return output.view((*leading, *output.shape[2:]))


def _with_four_dimensions(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, has_groups: bool
) -> tuple[tuple[int, ...], list[Tensor | None]]:
    """Broadcasts the leading dimensions, and makes a batch and heads of them. Also returns those of the output."""
    shapes = [list(each.shape) for each in (query, key, value)]
    if min(map(len, shapes)) < 2 + has_groups:
        raise ValueError(f"query, key and value need {2 + has_groups} dimensions or more; got {shapes}")
    try:
        leading = broadcast_shapes(*(shape[: -3 if has_groups else -2] for shape in shapes))
    except RuntimeError:
        raise ValueError(f"query, key and value do not broadcast; got {shapes}. Is enable_gqa missing?") from None

    def flattened(tensor: Tensor, heads: tuple[int, ...]) -> Tensor:
        return tensor.expand(*leading, *heads, -1, -1)[None, None].flatten(0, -4)

    heads = [(shape[-3],) if has_groups else () for shape in shapes]
    tensors: list[Tensor | None] = list(map(flattened, (query, key, value), heads))
    tensors.append(None if mask is None else flattened(mask[(None,) * (2 - mask.ndim)], heads[0]))
    return (*leading, *heads[0]), tensors


def _kernel(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, scale: float | None) -> Any:
    offset = 0 if causal else None
    return _native.attention(
        query, key, value, mask=mask, causal=causal, offset=offset, scale=scale, threads=get_num_threads()
    )


def _fake(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool, scale: float | None) -> Tensor:
    check_one_device(query, key=key, value=value, attn_mask=mask)
    return query.new_empty(*query.shape[:-1], value.shape[-1])


def _gradient_kernel(*arguments: Any) -> Any:
    query, key, value, mask, output, grad, causal, scale = arguments
    offset = 0 if causal else None
    return _native.attention_gradients(query, key, value, mask, output, grad, offset, scale, get_num_threads())


def _fake_gradients(query: Tensor, key: Tensor, value: Tensor, *others: object) -> tuple[Tensor, ...]:
    return tuple(each.new_empty(each.shape) for each in (query, key, value))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.causal, ctx.scale = inputs
    ctx.save_for_backward(*tensors, output)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *_attention_gradients(*ctx.saved_tensors, grad, ctx.causal, ctx.scale), None, None, None


def _refuse_second_derivative(ctx: Any, *grads: Tensor) -> None:
    raise NotImplementedError("attention has no second derivative; compose it from matmul and softmax for that")


_attention: Callable[..., Tensor] = define(
    "attention",
    "(Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, float? scale) -> Tensor",
    _kernel,
    _fake,
)
_attention_gradients = define(
    "_attention_gradients",
    "(Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor output, Tensor grad, bool causal, float? scale) "
    "-> (Tensor, Tensor, Tensor)",
    _gradient_kernel,
    _fake_gradients,
)
define_gradient("attention", _save, _backward)
define_gradient("_attention_gradients", lambda ctx, inputs, output: None, _refuse_second_derivative)
