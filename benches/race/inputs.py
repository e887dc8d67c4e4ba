"""Seeded random input, in buffers that every contestant reads."""

from __future__ import annotations

import math
import zlib
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workloads import FLOAT_TYPES, Workload

Array: TypeAlias = NDArray[Any]

CACHE_LINE = 64
# For any and all: nine lines in ten hold no deciding element, so an early exit saves little.
DECIDING_ELEMENTS_PER_LINE = 0.1
# NumPy has no bf16, so its bits are kept as u16.
STORAGE_TYPES = {
    "f32": "float32",
    "f64": "float64",
    "f16": "float16",
    "bf16": "uint16",
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True)
class Problem:
    workload: Workload
    arrays: list[Array]
    threads: int

    @property
    def storage(self) -> Array:
        return self.arrays[0]

    def tensor(self) -> Any:
        return self.tensors()[0]

    def tensors(self) -> list[Any]:
        """The buffers as PyTorch tensors."""
        import torch  # It takes seconds to load, and a race without peers seldom needs it.

        tensors = [torch.from_numpy(array) for array in self.arrays]
        return [
            tensor.view(torch.bfloat16) if dtype == "bf16" else tensor for tensor, dtype in zip(tensors, self.dtypes)
        ]

    @property
    def dtypes(self) -> list[str]:
        return [self.workload.dtype, *(dtype for _, dtype in self.workload.further_inputs)]


def make_problem(workload: Workload, threads: int) -> Problem:
    random = np.random.default_rng(zlib.crc32(workload.name.encode()))
    arrays = [_store(_draw(workload, random), workload.dtype)]
    if view := workload.view:
        strides = [stride * arrays[0].itemsize for stride in view.strides]
        arrays[0] = np.lib.stride_tricks.as_strided(arrays[0][view.offset :], workload.shape, strides)
    for shape, dtype in workload.further_inputs:
        normal = random.standard_normal(shape, np.float32)
        arrays.append(_store(normal > 0 if dtype == "bool" else normal, dtype))
    return Problem(workload, arrays, threads)


def _store(values: Array, dtype: str) -> Array:
    storage = allocate(values.shape, dtype)
    storage[...] = values.astype(np.float32).view(np.uint32) >> 16 if dtype == "bf16" else values
    return storage


def allocate(shape: tuple[int, ...], dtype: str) -> Array:
    """An array that starts on a cache line, so that times do not depend on the allocator's luck."""
    element = np.dtype(STORAGE_TYPES[dtype])
    size = math.prod(shape) * element.itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(element).reshape(shape)


def decode(storage: Array, dtype: str) -> Array:
    """The values in an array from `allocate`, in a type that NumPy can compute with."""
    return (storage.astype(np.uint32) << 16).view(np.float32) if dtype == "bf16" else storage


def integer_range(dtype: str) -> tuple[int, int]:
    return (0, 2) if dtype == "bool" else (0, 256) if dtype.startswith("u") else (-100, 101)


def _draw(workload: Workload, random: np.random.Generator) -> Array:
    shape, dtype = workload.stored_shape, workload.dtype
    if workload.op in ("any", "all"):
        deciding: Array = random.random(shape, np.float32) < DECIDING_ELEMENTS_PER_LINE / workload.reduced_count
        return deciding if workload.op == "any" else ~deciding
    if dtype in FLOAT_TYPES:
        normal: Array = random.standard_normal(shape, np.float64 if dtype == "f64" else np.float32)
        # Factors near 1 keep a long product finite.
        return 1 + normal / (4 * workload.reduced_count) if workload.op == "prod" else normal
    low, high = integer_range(dtype)
    integers: Array = random.integers(low, high, shape, np.int16)
    return integers | 1 if workload.op == "prod" else integers
