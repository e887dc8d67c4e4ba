"""Lends PyTorch's threads to the kernels, through its stable C interface."""

from __future__ import annotations

import ctypes
import sys

import torch

from foldsmith import _native


def lend_threads() -> None:
    # A lookup in the extension module also finds the symbols of the libraries that it needs, except on Windows.
    library = ctypes.CDLL("torch_cpu.dll" if sys.platform == "win32" else torch._C.__file__)
    functions = library.torch_parallel_for, library.torch_get_num_threads
    _native.borrow_torch_threads(*(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions))
