"""Inputs come from NumPy, as each operator of CuPy would be compiled first."""

from concurrent.futures import ThreadPoolExecutor

import cupy
import cupyx.scipy.sparse
import ml_dtypes
import numpy as np
import pytest
import torch
from cuda_support import LONG, stall

from foldsmith import Csr, Segments, reduce, segment_reduce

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


@pytest.mark.parametrize("lengths", [[3, 0, 40, 7], [3, 0, 80_000, 7]])
def test_segments(lengths):
    values, offsets = X.ravel(), np.cumsum([0, *lengths])
    indices = np.random.default_rng(1).integers(len(values), size=offsets[-1])
    on_gpu, expected = cupy.asarray(values), segment_reduce(values, offsets, "sum", indices=indices)
    for move in (np.asarray, cupy.asarray, lambda array: torch.from_numpy(array).cuda()):
        assert_same(segment_reduce(on_gpu, move(offsets), "sum", indices=move(indices)), expected)
        segments = Segments(move(offsets), indices=move(indices), sources=len(values))
        with cupy.cuda.Stream(non_blocking=True):
            assert_same(segment_reduce(on_gpu, segments, "sum"), expected)
    status = cupy.zeros(1, np.uint32)
    found = segment_reduce(on_gpu[::-1], cupy.asarray(offsets), "max", status=status)
    assert_same(found, segment_reduce(values[::-1], offsets, "max"))
    assert status.get().tolist() == [2**32 - 1]


@pytest.mark.parametrize("prepare", [lambda offsets: offsets, Segments], ids=["array", "Segments"])
@pytest.mark.parametrize("values_are_cupys", [True, False])
def test_offsets_of_the_other_library_may_be_dropped_while_a_launch_waits(values_are_cupys, prepare):
    lengths, moves = [3, 80_000, 7, 511], [cupy.asarray, lambda array: torch.from_numpy(array).cuda()]
    move_values, move_offsets = moves if values_are_cupys else moves[::-1]
    values = move_values(np.ones(sum(lengths), np.float32))
    offsets, other = (move_offsets(np.cumsum([0, *each])) for each in (lengths, lengths[::-1]))
    cupy_stream = cupy.cuda.Stream(non_blocking=True)
    stream = torch.cuda.ExternalStream(cupy_stream.ptr) if values_are_cupys else torch.cuda.Stream()
    given = prepare(offsets)
    segment_reduce(values, given, "sum")
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        stall()
    # The offsets' library stays on its default stream.
    with cupy_stream if values_are_cupys else torch.cuda.stream(stream):
        sums = segment_reduce(values, given, "sum")
    del given
    successors = [Segments(other) for _ in range(4)]
    torch.cuda.synchronize()
    assert sums.tolist() == lengths
    assert segment_reduce(values, successors[0], "sum").tolist() == lengths[::-1]


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_sparse_matrix(dtype):
    values, x = X.ravel().view(dtype)[:4], X[1].ravel().view(dtype)[:3]
    arrays = values, np.array([0, 2, 1, 2], np.int32), np.array([0, 2, 2, 4], np.int32)
    matrix = Csr(cupyx.scipy.sparse.csr_matrix(tuple(map(cupy.asarray, arrays)), shape=(3, 3)))
    for op in "nh":
        assert_same(matrix.matvec(cupy.asarray(x), op=op), matrix.with_values(values).matvec(x, op=op))


def on_gpu(*arrays):
    return (cupy.asarray(np.array(array, dtype)) for array, dtype in zip(arrays, ["f4", "i4", "i4"], strict=False))


def test_a_matrix_owns_its_arrays():
    matrix = cupyx.scipy.sparse.csr_matrix(tuple(on_gpu([2, 1, 4, 3], [1, 0, 1, 0], [0, 2, 4])), shape=(2, 2))
    own, (x,) = Csr(matrix), on_gpu([1, 10])
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.data.memset(0, array.nbytes)
    assert own.matvec(x).tolist() == [21, 43]
    assert own.matvec(x, op="t").tolist() == [31, 42]


def test_new_values_come_in_the_order_of_the_given_matrix():
    values, rows, offsets = on_gpu([1, 3, 2, 4], [0, 1, 0, 1], [0, 2, 4])
    by_columns, (x,) = cupyx.scipy.sparse.csc_matrix((values, rows, offsets), shape=(2, 2)), on_gpu([1, 10])
    assert Csr(by_columns).with_values(values).matvec(x).tolist() == [21, 43]
    values, rows, columns = on_gpu([1, 2, 3, 4], [1, 0, 1, 0], [1, 1, 1, 0])
    unsorted = cupyx.scipy.sparse.coo_matrix((values, (rows, columns)), shape=(2, 2))
    assert Csr(unsorted).with_values(values).matvec(x).tolist() == [24, 40]


@pytest.mark.filterwarnings("ignore:Sparse .* (beta state|implicitly disabled):UserWarning")
def test_a_matrix_of_pytorch_may_be_dropped_while_cupys_stream_needs_it():
    pattern, (x,) = Csr(torch.ones(2, 2).to_sparse_csr().cuda()), on_gpu([1, 10])
    matrix = pattern.with_values(torch.tensor([1.0, 2, 3, 4]).cuda())
    with cupy.cuda.Stream(non_blocking=True) as stream:
        pattern.matvec(x)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            stall()
        product = matrix.matvec(x)
    del matrix
    successors = [torch.zeros(4, device="cuda") for _ in range(8)]
    torch.cuda.synchronize()
    assert product.tolist() == [21, 43]
    assert not any(successor.any() for successor in successors)


def test_errors():
    x = cupy.asarray(X)
    with pytest.raises(ValueError, match="target interpreter"):
        reduce(x, "sum", target="interpreter")
    with pytest.raises(ValueError, match="out is on cuda:0, but x is on cpu"):
        reduce(X, "sum", 0, out=x[0])
    with pytest.raises(TypeError, match="complex64"):
        reduce(x.view(np.complex64), "sum")
