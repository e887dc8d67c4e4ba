"""oneDNN's reduction primitive, created once and bound to its inputs."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from contestant import Contestant, Spellings, Unsupported
from environment import shim_path
from inputs import Problem, allocate, decode
from workloads import FLOAT_TYPES, LAYER_OPS

_shim = ctypes.CDLL(str(shim_path("onednn")))
_shim.create.restype = ctypes.c_void_p
_shim.last_error.restype = _shim.version.restype = ctypes.c_char_p
_shim.destroy.argtypes = [ctypes.c_void_p]


def spellings(problem: Problem) -> Spellings:
    if problem.workload.table == "fused":
        return {problem.workload.op: partial(_layer, problem)} if problem.workload.op in LAYER_OPS else {}
    return {"reduction": partial(_reduction, problem)}


def version() -> str:
    return str(_shim.version().decode())


def primitive(
    kind: str,
    types: tuple[str, str],
    dims: Sequence[int],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    has_backward: bool = False,
) -> Callable[[], list[Any]]:
    """A call that runs the primitive, and returns new arrays like `outputs`, as the other contestants do.

    All are NumPy arrays or all are tensors. The shim says what `dims`, `inputs` and `outputs` hold for each kind.
    """
    empty_like, address = _array_functions(inputs[0])
    handle = _shim.create(
        kind.encode(),
        *(name.encode() for name in types),
        (ctypes.c_int64 * len(dims))(*dims),
        len(dims),
        (ctypes.c_void_p * len(inputs))(*map(address, inputs)),
        ctypes.c_bool(has_backward),
    )
    if not handle:
        raise Unsupported(_shim.last_error().decode())
    addresses = (ctypes.c_void_p * len(outputs))()
    execute = partial(_shim.execute, ctypes.c_void_p(handle), addresses)

    def call() -> list[Any]:
        results = []
        for number, output in enumerate(outputs):
            results.append(result := empty_like(output))
            addresses[number] = address(result)
        execute()
        return results

    # The finaliser holds the inputs, so they live as long as the call.
    weakref.finalize(call, lambda _inputs: _shim.destroy(handle), inputs)
    return call


def _array_functions(sample: Any) -> tuple[Callable[[Any], Any], Callable[[Any], int]]:
    """How the library of `sample` makes a new array, and gives its address."""
    if isinstance(sample, np.ndarray):
        # `array.ctypes.data` takes several times as long.
        return np.empty_like, lambda array: ctypes.addressof(ctypes.c_char.from_buffer(array))
    import torch  # It takes seconds to load.

    return torch.empty_like, torch.Tensor.data_ptr


def _layer(problem: Problem) -> Contestant:
    workload, dtype = problem.workload, problem.workload.dtype
    parameters = [decode(array, dtype).astype("float32") for array in problem.arrays[1:]]
    kind = f"weighted_{workload.op}" if parameters else workload.op
    dims = (workload.output_count, workload.reduced_count, 1)
    call = primitive(kind, (dtype, dtype), dims, [problem.storage, *parameters], [problem.storage])
    return Contestant(call, lambda results: decode(results[0], dtype))


def _reduction(problem: Problem) -> Contestant:
    workload = problem.workload
    op, source_type = workload.op, workload.dtype
    if source_type == "bool":
        op, source_type = {"any": "max", "all": "min"}.get(op, op), "u8"
    keeps_type = source_type in FLOAT_TYPES or op in ("min", "max")
    result_type = source_type if keeps_type else "f32" if op in ("mean", "l2") else "i32"
    # Neighbouring axes of one kind are merged, which its generic loop walks faster.
    source_dims, result_dims = [], []
    for reduced, axes in groupby(range(len(workload.shape)), workload.axes.__contains__):
        source_dims.append(math.prod(workload.shape[axis] for axis in axes))
        result_dims.append(1 if reduced else source_dims[-1])
    result = allocate(tuple(result_dims), result_type)
    call = primitive(op, (source_type, result_type), source_dims + result_dims, [problem.storage], [result])
    return Contestant(call, lambda results: decode(results[0], result_type))
