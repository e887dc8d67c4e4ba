"""Reductions at memory speed, with the same bits for every CPU, NVIDIA GPU, thread count and memory layout."""

from foldsmith import expr
from foldsmith._native import (
    Compiled,
    __version__,
    compile,
    layer_norm,
    log_softmax,
    reduce,
    rms_norm,
    softmax,
    targets,
)
from foldsmith._reducer import Reducer
from foldsmith._traced import Expr

__all__ = [
    "Compiled",
    "Expr",
    "Reducer",
    "__version__",
    "compile",
    "expr",
    "layer_norm",
    "log_softmax",
    "reduce",
    "rms_norm",
    "softmax",
    "targets",
]
