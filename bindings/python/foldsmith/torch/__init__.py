"""PyTorch's functions with foldsmith's bits, and a mode that gives those bits to unchanged models."""

from foldsmith.torch import _threads
from foldsmith.torch._attention import scaled_dot_product_attention
from foldsmith.torch._channel_norms import batch_norm, group_norm
from foldsmith.torch._clipping import clip_grad_norm_, get_total_norm
from foldsmith.torch._difference import Difference, Setting, first_difference
from foldsmith.torch._indexing import embedding, index_add, topk
from foldsmith.torch._layers import layer_norm, log_softmax, rms_norm, softmax
from foldsmith.torch._losses import cross_entropy
from foldsmith.torch._mode import NotReproducibleError, reproducible
from foldsmith.torch._products import linear, matmul
from foldsmith.torch._reductions import (
    all,
    amax,
    amin,
    any,
    argmax,
    argmin,
    logsumexp,
    max,
    mean,
    min,
    nanmean,
    nansum,
    prod,
    std,
    std_mean,
    sum,
    var,
    var_mean,
    vector_norm,
)
from foldsmith.torch._swap import _load_swapped, swap_norms, unswap_norms  # noqa: F401

__all__ = [
    "Difference",
    "NotReproducibleError",
    "Setting",
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "batch_norm",
    "clip_grad_norm_",
    "cross_entropy",
    "embedding",
    "first_difference",
    "get_total_norm",
    "group_norm",
    "index_add",
    "layer_norm",
    "linear",
    "log_softmax",
    "logsumexp",
    "matmul",
    "max",
    "mean",
    "min",
    "nanmean",
    "nansum",
    "prod",
    "reproducible",
    "rms_norm",
    "scaled_dot_product_attention",
    "softmax",
    "std",
    "std_mean",
    "sum",
    "swap_norms",
    "topk",
    "unswap_norms",
    "var",
    "var_mean",
    "vector_norm",
]

_threads.lend_threads()
