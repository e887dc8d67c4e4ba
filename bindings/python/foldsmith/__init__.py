"""Reductions at memory speed, with the same bits for every CPU, NVIDIA GPU, thread count and memory layout."""

from foldsmith import expr
from foldsmith._csr import Csr
from foldsmith._fuse import fuse
from foldsmith._inspect import explain, export
from foldsmith._many import reduce_many
from foldsmith._native import (
    Compiled,
    ShardState,
    __version__,
    attention,
    cache_stats,
    combine_slices,
    compile,
    layer_norm,
    log_softmax,
    matmul,
    reduce,
    rms_norm,
    set_cache_capacity,
    shard,
    softmax,
    targets,
    token_logprobs,
    topk,
)
from foldsmith._ranges import Ranges, copy_ranges
from foldsmith._reducer import Reducer
from foldsmith._scatter import Grouping, scatter_reduce
from foldsmith._segment_reduce import segment_reduce
from foldsmith._segments import Segments
from foldsmith._source import Argument, Explanation, Export, Launch
from foldsmith._stream import reduce_stream
from foldsmith._traced import Expr

__all__ = [
    "Argument",
    "Compiled",
    "Csr",
    "Explanation",
    "Export",
    "Expr",
    "Grouping",
    "Launch",
    "Ranges",
    "Reducer",
    "Segments",
    "ShardState",
    "__version__",
    "attention",
    "cache_stats",
    "combine_slices",
    "compile",
    "copy_ranges",
    "explain",
    "export",
    "expr",
    "fuse",
    "layer_norm",
    "log_softmax",
    "matmul",
    "reduce",
    "reduce_many",
    "reduce_stream",
    "rms_norm",
    "scatter_reduce",
    "segment_reduce",
    "set_cache_capacity",
    "shard",
    "softmax",
    "targets",
    "token_logprobs",
    "topk",
]
