"""The entries of the table that take more than a line. Each has its operator's arguments."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from foldsmith import _native, expr
from foldsmith._fuse import fuse
from foldsmith._traced import Expr
from foldsmith.torch import _attention, _indexing, _losses, _reductions
from foldsmith.torch._dims import checked_dims
from foldsmith.torch._mode.pointwise import Pointwise

Function = Callable[..., Any]
REDUCTIONS = ("none", "mean", "sum")
_LARGEST_K = 1024
_GELU_SCALE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + expr.exp(-x))


def logarithm(x: Expr, base: int) -> Expr:
    """A power of the base gives a whole number, which programs rely on when they round the result down."""
    quotient = expr.log(x.astype("float64")) / math.log(base)
    whole = expr.round(quotient)
    return expr.where(abs(quotient - whole) <= 2 * sys.float_info.epsilon * abs(whole), whole, quotient)


def _gelu_tanh(x: Expr) -> Expr:
    return expr.tanh(_GELU_SCALE * (x + _GELU_CUBIC * (x * x * x)))


def _normal_cdf(x: Expr) -> Expr:
    return 0.5 * (1 + expr.erf(x * math.sqrt(0.5)))


def _gelu_tanh_slope(x: Expr) -> Expr:
    tanh = _gelu_tanh(x)
    return 0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * (_GELU_SCALE * (1 + 3 * _GELU_CUBIC * (x * x)))


GELU = {"none": Pointwise(lambda x: x * _normal_cdf(x)), "tanh": Pointwise(lambda x: 0.5 * x * (1 + _gelu_tanh(x)))}
GELU_BACKWARD = {
    "none": Pointwise(lambda g, x: g * (_normal_cdf(x) + x * expr.exp(-0.5 * x * x) * (2 * math.pi) ** -0.5)),
    "tanh": Pointwise(lambda g, x: g * _gelu_tanh_slope(x)),
}
_POWER = Pointwise(lambda x, y: x**y)
_SIMPLE_POWERS = {
    1: Pointwise(lambda x: x),
    2: Pointwise(lambda x: x * x),
    3: Pointwise(lambda x: x * x * x),
    -1: Pointwise(lambda x: 1 / x),
    0.5: Pointwise(expr.sqrt),
    -0.5: Pointwise(expr.rsqrt),
}
AT_LEAST, AT_MOST = Pointwise(expr.maximum), Pointwise(expr.minimum)
_CLAMP = Pointwise(lambda x, low, high: expr.minimum(expr.maximum(x, low), high))
_DIVIDE = Pointwise(lambda x, y: x / y, makes_floats=True)
_STEPS = fuse(lambda index, start, step: start + index.astype("float64") * step, ())


def power(x: Any, exponent: Any) -> Any:
    is_simple = not isinstance(exponent, Tensor) and exponent in _SIMPLE_POWERS and x.is_floating_point()
    return _SIMPLE_POWERS[exponent](x) if is_simple else _POWER(x, exponent)


def clamp(x: Tensor, low: Any = None, high: Any = None) -> Any:
    if low is None:
        return NotImplemented if high is None else AT_MOST(x, high)
    return AT_LEAST(x, low) if high is None else _CLAMP(x, low, high)


def divide(x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    return _DIVIDE(x, y) if rounding_mode is None else NotImplemented


def fill_range(out: Tensor, start: float, end: float, step: float = 1) -> Tensor:
    """Each value is computed in float64, and rounded once."""
    if not step or (end - start) / step < 0:
        raise RuntimeError(f"arange cannot go from {start} to {end} in steps of {step}")
    index = torch.arange(math.ceil((end - start) / step), device=out.device)
    _STEPS(
        index, float(start), float(step), out=(out if out.numel() == len(index) else out.resize_(len(index))).view(-1)
    )
    return out


def product(ranks: tuple[int, int], a: Tensor, b: Tensor, *items: Any, after: Function | None = None) -> Any:
    """`ranks` are those that the operator takes."""
    if (a.ndim, b.ndim) != ranks or a.dtype is not b.dtype or (a.ndim == 3 and len(a) != len(b)):
        found = " and ".join(f"{each.dtype} of shape {list(each.shape)}" for each in (a, b))
        raise RuntimeError(f"this product takes one dtype, one batch and the ranks {ranks}; got {found}")
    return _native.matmul(a, b, *items, after=after, threads=torch.get_num_threads())


def added_product(
    ranks: tuple[int, int], addend: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1
) -> Any:
    if addend.dtype is not a.dtype:
        raise RuntimeError(f"a product of {a.dtype} cannot be added to {addend.dtype}")
    return product(ranks, a, b, addend, alpha, beta, after=_addition(a.dtype))


@cache
def _addition(dtype: torch.dtype) -> Function:
    def add(dot: Expr, addend: Expr, alpha: Expr, beta: Expr) -> Expr:
        # For some layouts `linear` takes two operators, and so rounds twice. It must get the same bits from this one.
        scaled = expr.where(alpha == 1, dot.astype(dtype), expr.where(alpha == 0, 0, alpha * dot))
        return scaled + expr.where(beta == 0, -0.0, beta * addend)

    return add


def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if k > _LARGEST_K:
        return NotImplemented
    if largest or not x.is_floating_point():
        return _indexing.topk(x, k, dim, largest)
    # PyTorch takes NaN for the largest value here too.
    indices = _indexing.topk(x.double().nan_to_num(math.inf, None, -math.inf), k, dim, largest).indices
    return x.gather(dim, indices), indices


def sort(x: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    return NotImplemented if x.is_floating_point() else x.sort(stable=True, dim=dim, descending=descending)


def softmax(function: Function) -> Function:
    def run(x: Tensor, dim: int, half_to_float: bool) -> Any:
        return function(x, dim, torch.float32 if half_to_float else None)

    return run


def softmax_backward(formula: Function) -> Function:
    kernel = cache(lambda dim, dtype, threads: fuse(formula, dim, dtype=dtype, threads=threads))

    def run(grad: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Any:
        return kernel(dim if y.ndim else (), dtype, torch.get_num_threads())(grad, y)

    return run


def vector_norm(x: Tensor, ord: float = 2, *arguments: Any, **keywords: Any) -> Any:
    return _reductions.vector_norm(x, ord, *arguments, **keywords) if ord in (1, 2, math.inf) else NotImplemented


def reduced(losses: Tensor, reduction: int) -> Tensor:
    return (losses, losses.mean(), losses.sum())[reduction]


def cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignored: int = -100,
    smoothing: float = 0,
) -> Any:
    if target.is_floating_point():
        return NotImplemented
    return _losses.cross_entropy(x, target, weight, None, ignored, None, REDUCTIONS[reduction], smoothing)


def nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = 1, ignored: int = -100
) -> Tensor:
    dim = min(1, x.ndim - 1)
    if target.shape != x.shape[:dim] + x.shape[dim + 1 :] or (weight is not None and weight.shape != (x.shape[dim],)):
        raise ValueError(f"the target or the weight does not suit an input of shape {list(x.shape)}")
    target = target.long() if target.dtype == torch.uint8 else target
    is_kept = target != ignored
    classes = target.where(is_kept, 0)
    weights = is_kept.to(x.dtype) if weight is None else weight[classes].where(is_kept, 0)
    losses = (-x.gather(dim, classes.unsqueeze(dim)).squeeze(dim) * weights).where(is_kept, 0)
    return losses.sum() / weights.sum() if REDUCTIONS[reduction] == "mean" else reduced(losses, reduction)


def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Any = None, dropout: float = 0, *rest: Any, **options: Any
) -> Any:
    if dropout or (mask is not None and mask.requires_grad and torch.is_grad_enabled()):
        return NotImplemented
    return _attention.scaled_dot_product_attention(query, key, value, mask, 0, *rest, **options)


def embedding_backward(grad: Tensor, tokens: Tensor, rows: int, padding: int, scales: bool) -> Any:
    if scales:
        return NotImplemented
    return _indexing.embedding_gradient(
        grad.reshape(-1, grad.shape[-1]), tokens.reshape(-1), rows, None if padding < 0 else padding
    )


def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    if not index.numel():
        return x.clone()
    if not (x.ndim and index.ndim and source.ndim):
        return scatter_add(
            x.view(x.shape or 1), dim, index.view(index.shape or 1), source.view(source.shape or 1)
        ).view(x.shape)
    (dim,) = checked_dims(x, dim)
    if not x.ndim == index.ndim == source.ndim or any(
        length > source.shape[own] or (own != dim and length > x.shape[own]) for own, length in enumerate(index.shape)
    ):
        raise RuntimeError(
            f"an index of shape {list(index.shape)} does not fit {list(x.shape)} and {list(source.shape)}"
        )
    places = torch.zeros((), dtype=torch.int64, device=x.device)
    for own, length in enumerate(x.shape):
        steps = torch.arange(length, device=x.device)
        # Selecting checks each index against its own dimension.
        is_indexed, further = own == dim, [1] * (x.ndim - own - 1)
        steps = (
            steps.index_select(0, index.flatten()).view(index.shape)
            if is_indexed
            else steps[: index.shape[own]].view(-1, *further)
        )
        places = places * length + steps
    return _added_at(x, places, source[tuple(map(slice, index.shape))])


def index_put(x: Tensor, indices: list[Tensor | None], values: Tensor) -> Tensor:
    """With `accumulate`."""
    places = torch.ops.aten.index(torch.arange(x.numel(), device=x.device).view(x.shape), indices)
    return _added_at(x, places, values.to(x.device))


def _added_at(x: Tensor, places: Tensor, values: Tensor) -> Tensor:
    """`places` count the elements of `x` in row-major order."""
    return _indexing.index_add(x.flatten(), 0, places.flatten(), values.expand(places.shape).flatten()).view(x.shape)
