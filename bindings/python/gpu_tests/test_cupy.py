"""Inputs come from NumPy, as each operator of CuPy would be compiled first."""

from concurrent.futures import ThreadPoolExecutor

import cupy
import ml_dtypes
import numpy as np
import pytest
import torch
from cuda_support import LONG, stall

from foldsmith import reduce

X = np.random.default_rng(0).standard_normal((6, 30, 500), np.float32)


def assert_same(found, expected):
    assert type(found) is cupy.ndarray
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.get().tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64, np.int8, np.uint32, np.bool_])
def test_types(dtype):
    x = np.abs(X * 10).astype(dtype)
    assert_same(reduce(cupy.asarray(x), "sum", 2), reduce(x, "sum", 2))


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[::-1, 1:, ::-3], lambda x: x[:0]])
def test_views(view):
    for axis in (None, 1):
        assert_same(reduce(view(cupy.asarray(X)), "sum", axis), reduce(view(X), "sum", axis))


def test_out_of_either_library():
    x, expected = cupy.asarray(X), reduce(X, "mean_var", (0, 2))
    pair = cupy.empty(30, np.float32), torch.empty(30, device="cuda")
    mean, var = reduce(x, "mean_var", (0, 2), out=pair)
    assert mean is pair[0] and var is pair[1]
    assert_same(mean, expected[0])
    assert var.cpu().numpy().tobytes() == expected[1].tobytes()


def test_work_goes_on_cupys_stream_and_is_not_waited_for():
    x, ones = cupy.zeros(LONG, np.float32), cupy.asarray(np.ones(LONG, np.float32))
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        # Loading a kernel and growing the pool may wait.
        reduce(x, "sum")
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            stall()
        x.data.copy_from_device_async(ones.data, ones.nbytes, stream)
        total = reduce(x, "sum")
        assert not stream.done
        assert total.get() == LONG


def test_a_graph_replays_on_new_data():
    x, values = cupy.zeros(LONG, np.float32), np.random.default_rng(0).standard_normal(LONG, np.float32)
    pool = cupy.cuda.MemoryPool()
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream, cupy.cuda.using_allocator(pool.malloc):
        stream.begin_capture()
        total = reduce(x, "sum")
        graph = stream.end_capture()
        assert pool.used_bytes() > 0
        x.set(values, stream)
        graph.launch(stream)
        assert_same(total, reduce(values, "sum"))


def test_a_fresh_thread():
    with ThreadPoolExecutor(1) as thread:
        assert_same(thread.submit(reduce, cupy.asarray(X), "argmax").result(), reduce(X, "argmax"))


def test_errors():
    x = cupy.asarray(X)
    with pytest.raises(ValueError, match="target interpreter"):
        reduce(x, "sum", target="interpreter")
    with pytest.raises(ValueError, match="out is on cuda:0, but x is on cpu"):
        reduce(X, "sum", 0, out=x[0])
    with pytest.raises(TypeError, match="complex64"):
        reduce(x.view(np.complex64), "sum")
