"""CuPy, with its CUB accelerator. It shares the default stream with PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cupy
import torch

from contestant import Contestant, Spellings, TensorProblem, moments
from inputs import STORAGE_TYPES
from workloads import FLOAT_TYPES


def spellings(problem: TensorProblem) -> Spellings:
    if not (cupy._core.get_routine_accelerators() and cupy._core.get_reduction_accelerators()):
        raise RuntimeError("CuPy's accelerators are off; set CUPY_ACCELERATORS=cub")
    call = _call(problem)
    return {problem.workload.op: lambda: Contestant(call, to_torch)} if call else {}


def _call(problem: TensorProblem) -> Callable[[], Any] | None:
    workload = problem.workload
    x, op, axis = from_torch(problem), workload.op, workload.axis
    if op in ("sum", "mean", "prod", "min", "max", "var", "any", "all"):
        method = getattr(x, op)
        return lambda: method(axis)
    if op in ("argmin", "argmax"):
        search = getattr(x, op)
        return (lambda: search(axis)) if axis is None or len(workload.axes) == 1 else None

    def squares() -> Any:
        return cupy.square(x, dtype=None if workload.dtype in FLOAT_TYPES else cupy.int64).sum(axis)

    def logsumexp() -> Any:
        values = x if workload.dtype in FLOAT_TYPES else x.astype(cupy.float64)
        peak = values.max(axis, keepdims=True)
        return peak + cupy.log(cupy.exp(values - peak).sum(axis, keepdims=True))

    calls: dict[str, Callable[[], Any]] = {
        "absmax": lambda: abs(x).max(axis),
        "l1": lambda: abs(x).sum(axis),
        "l2": lambda: cupy.sqrt(squares()),
        "sumsq": squares,
        "logsumexp": logsumexp,
        "mean_var": lambda: moments(op, x.mean(axis), x.var(axis)),
    }
    return calls.get(op)


def from_torch(problem: TensorProblem) -> Any:
    """The problem's own memory as a CuPy array."""
    tensor, name = problem.tensor(), problem.workload.dtype
    dtype: Any = STORAGE_TYPES[name]
    if name == "bf16":
        import ml_dtypes  # CuPy needs it for nothing else.

        dtype = ml_dtypes.bfloat16
    span = tensor.untyped_storage().nbytes() - tensor.storage_offset() * tensor.itemsize
    memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), span, tensor, tensor.device.index)
    strides = tuple(stride * tensor.itemsize for stride in tensor.stride())
    return cupy.ndarray(problem.workload.shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)


def to_torch(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(to_torch, result))
    raw = torch.as_tensor(result.reshape(-1).view(cupy.uint8), device="cuda")
    return raw.view(getattr(torch, result.dtype.name))
