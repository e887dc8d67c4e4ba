"""What PyTorch's operators compute within `reproducible`.

A name stands for all overloads of an operator, also in place and with `out=`. An entry takes the operator's arguments, and may
give NotImplemented for a call that it has no answer to.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from foldsmith import expr
from foldsmith.torch import _channel_norms, _indexing, _layers, _reductions
from foldsmith.torch._mode import formulas
from foldsmith.torch._mode.formulas import sigmoid
from foldsmith.torch._mode.pointwise import Pointwise

Function = Callable[..., Any]

# These turn integers into floats.
_FUNCTIONS: dict[str, Function] = {
    **{
        name: getattr(expr, name)
        for name in ("sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf")
    },
    "reciprocal": lambda x: 1 / x,
    "exp2": lambda x: 2.0**x,
    "log2": lambda x: formulas.logarithm(x, 2),
    "log10": lambda x: formulas.logarithm(x, 10),
    "tan": lambda x: expr.sin(x) / expr.cos(x),
    "sigmoid": sigmoid,
}

_FORMULAS: dict[str, Function] = {
    "add": lambda x, y, alpha=1: x + alpha * y,
    "sub": lambda x, y, alpha=1: x - alpha * y,
    "mul": lambda x, y: x * y,
    "addcmul": lambda x, a, b, value=1: x + value * (a * b),
    "addcdiv": lambda x, a, b, value=1: x + value * (a / b),
    "lerp": lambda x, end, w: expr.where(abs(w) < 0.5, expr.fma(w, end - x, x), expr.fma(w - 1, end - x, end)),
    "relu": lambda x: expr.maximum(x, 0),
    "leaky_relu": lambda x, slope=0.01: expr.where(x > 0, x, x * slope),
    "silu": lambda x: x / (1 + expr.exp(-x)),
    "softplus": lambda x, beta=1, limit=20: expr.where(x * beta > limit, x, expr.log1p(expr.exp(x * beta)) / beta),
    "sigmoid_backward": lambda g, y: g * (1 - y) * y,
    "tanh_backward": lambda g, y: g * (1 - y * y),
    "silu_backward": lambda g, x: g * sigmoid(x) * (1 + x * (1 - sigmoid(x))),
    "leaky_relu_backward": lambda g, x, slope, is_result: expr.where(x > 0, g, g * slope),
    "softplus_backward": lambda g, x, beta, limit: expr.where(x * beta > limit, g, g * sigmoid(x * beta)),
}

# These get elements of any type, and judge those themselves.
ELEMENTWISE: dict[str, Function] = {
    **{name: Pointwise(function, makes_floats=True) for name, function in _FUNCTIONS.items()},
    **{name: Pointwise(formula) for name, formula in _FORMULAS.items()},
    **dict.fromkeys(("maximum", "clamp_min"), formulas.AT_LEAST),
    **dict.fromkeys(("minimum", "clamp_max"), formulas.AT_MOST),
    "clamp": formulas.clamp,
    "hardtanh": lambda x, low=-1, high=1: formulas.clamp(x, low, high) if x.is_floating_point() else NotImplemented,
    "div": formulas.divide,
    "pow": formulas.power,
    "gelu": lambda x, approximate="none": formulas.GELU[approximate](x),
    "gelu_backward": lambda g, x, approximate="none": formulas.GELU_BACKWARD[approximate](g, x),
    # Even for integers, PyTorch's devices choose differently among ties.
    "topk": formulas.topk,
    "sort": formulas.sort,
}

_REDUCTIONS = "sum nansum mean prod amax amin argmax argmin max min var std var_mean std_mean logsumexp"
# With the ranks of their factors.
_PRODUCTS = {"dot": (1, 1), "mv": (2, 1), "mm": (2, 2), "bmm": (3, 3)}
_ADDED_PRODUCTS = {"addmv": (2, 1), "addmm": (2, 2), "baddbmm": (3, 3)}

# These get only calls whose first tensor holds floats, or which ask for floats. PyTorch's own gradients go with them.
OF_FLOATS: dict[str, Function] = {
    **{name: getattr(_reductions, name) for name in _REDUCTIONS.split()},
    "linalg_vector_norm": formulas.vector_norm,
    **{name: partial(formulas.product, ranks) for name, ranks in _PRODUCTS.items()},
    **{name: partial(formulas.added_product, ranks) for name, ranks in _ADDED_PRODUCTS.items()},
    "_softmax": formulas.softmax(_layers.softmax),
    "_log_softmax": formulas.softmax(_layers.log_softmax),
    "_softmax_backward_data": formulas.softmax_backward(lambda g, y: y * (g - g.reduce("dot", y))),
    "_log_softmax_backward_data": formulas.softmax_backward(lambda g, y: g - expr.exp(y) * g.reduce("sum")),
    "mse_loss": lambda x, y, reduction=1: formulas.reduced((x - y) ** 2, reduction),
    "mse_loss_backward": lambda g, x, y, reduction: (x - y) * g * (2 / max(x.numel(), 1) if reduction == 1 else 2),
    "index_add": _indexing.index_add,
    "scatter_add": formulas.scatter_add,
    "_index_put_impl": lambda x, indices, values, *flags: formulas.index_put(x, indices, values),
    "embedding_dense_backward": formulas.embedding_backward,
}

# PyTorch splits these into other operators in ways that depend on the device. So they are replaced whole, with their gradients.
WITH_GRADIENTS: dict[str, Function] = {
    "layer_norm": lambda x, shape, w=None, b=None, eps=1e-5, cudnn=True: _layers.layer_norm(x, shape, w, b, eps),
    "rms_norm": _layers.rms_norm,
    "group_norm": lambda x, groups, w=None, b=None, eps=1e-5, cudnn=True: _channel_norms.group_norm(
        x, groups, w, b, eps
    ),
    "batch_norm": lambda x, w, b, mean, var, *rest: _channel_norms.batch_norm(x, mean, var, w, b, *rest[:3]),
    "scaled_dot_product_attention": formulas.attention,
    "cross_entropy_loss": formulas.cross_entropy,
    "nll_loss_nd": formulas.nll_loss,
}

# The same for these overloads without a dimension, whose gradient in PyTorch has other signs of zero on a GPU.
EXTREMES_OF_ALL: dict[str, Function] = {
    "aten::max": lambda x: _reductions.max(x) if x.is_floating_point() else x.amax(),
    "aten::min": lambda x: _reductions.min(x) if x.is_floating_point() else x.amin(),
}


def _are_alike(x: object, y: object, *others: object, **keywords: object) -> bool:
    """A sum or product of two tensors of one type is a single rounding."""
    is_plain = not others and "alpha" not in keywords
    return (
        is_plain
        and isinstance(x, torch.Tensor)
        and isinstance(y, torch.Tensor)
        and x.dtype is y.dtype
        and not x.is_complex()
    )


# The calls of these operators for which PyTorch's own kernels are exact.
EXACT_CALLS: dict[str, Callable[..., bool]] = {
    **dict.fromkeys(("add", "sub", "mul"), _are_alike),
    **dict.fromkeys(("abs", "sgn"), lambda x, out=None: not x.is_complex()),
    "sort": lambda x, *arguments, stable=None, **keywords: bool(stable) and not x.is_floating_point(),
    "round": lambda x, decimals=0, out=None: not decimals,
    "scatter": lambda *arguments, reduce=None, out=None: reduce is None,
    "_index_put_impl": lambda x, indices, values, accumulate=False, unsafe=False, out=None: not accumulate,
}

# These overloads take many tensors in one launch on a GPU, and round as the table does.
EXACT_FOR_EACH = {"_foreach_mul": ("Scalar", "Tensor"), "_foreach_add": ("Scalar",), "_foreach_sqrt": ("",)}

# Without a `dtype`, these compute in that of `out`.
TYPED_BY_OUT = ("sum", "nansum", "mean", "prod")
