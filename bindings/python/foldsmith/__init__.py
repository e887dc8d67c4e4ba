"""Reductions at memory speed, with the same bits for every CPU, NVIDIA GPU, thread count and memory layout."""

from foldsmith._native import __version__, reduce, targets

__all__ = ["__version__", "reduce", "targets"]
