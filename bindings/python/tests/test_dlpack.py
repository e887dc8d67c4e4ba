import ctypes
import sys

import array_api_strict as xp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import foldsmith
from foldsmith import reduce, segment_reduce


class Producer:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OldProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class CudaProducer(Producer):
    device_type = 2

    def __dlpack__(self, **keywords):
        capsule = self.array.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(tensor + ctypes.sizeof(ctypes.c_void_p)).value = self.device_type
        return capsule

    def __dlpack_device__(self):
        return (self.device_type, 0)


class RocmProducer(CudaProducer):
    """Describes its memory as a ROCm build of PyTorch does."""

    device_type = 10


def test_an_array_api_library_gets_its_own_kind():
    x = xp.asarray([[1.0, 2.0], [3.0, 6.0]])
    mean, var = reduce(x, "mean_var", 0)
    assert type(mean) is type(var) is type(reduce(x, "sum")) is type(x)
    assert xp.all(mean == xp.asarray([2.0, 4.0])) and xp.all(var == xp.asarray([1.0, 4.0]))


@pytest.mark.parametrize("producer", [Producer, OldProducer])
def test_a_bare_producer_gets_a_dlpack_object(producer):
    x = np.arange(24, dtype=np.int16).reshape(4, 6)[::-1, 1::2]
    result = reduce(producer(x), "sum", 0)
    assert_array_equal(np.from_dlpack(result), x.sum(0), strict=True)
    assert torch.from_dlpack(result).tolist() == x.sum(0).tolist()
    assert np.from_dlpack(reduce(result, "sum")) == x.sum()


@pytest.mark.parametrize("producer", [Producer, OldProducer])
def test_memory_is_shared_and_given_back(producer):
    x, out = np.ones((2, 3)), np.zeros(3)
    references = sys.getrefcount(x), sys.getrefcount(out)
    reduce(producer(x), "sum", 0, out=Producer(out))
    assert out.tolist() == [2, 2, 2]
    assert (sys.getrefcount(x), sys.getrefcount(out)) == references
    with pytest.raises(ValueError, match="overlap"):
        reduce(producer(x), "sum", 0, out=x[0])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.uint64, np.bool_])
def test_strided_values_of_segments_are_copied_exactly(dtype):
    floats = [-0.0, np.nan, -np.inf, 6e-8, 1e-45] if np.dtype(dtype).kind == "f" else []
    x = np.repeat(np.array([0, 1, 127, *floats], dtype), 2)[::-2]
    for op in ("sum", "min"):
        expected = segment_reduce(x, range(len(x) + 1), op)
        found = np.from_dlpack(segment_reduce(Producer(x), range(len(x) + 1), op))
        assert (found.dtype, found.tobytes()) == (expected.dtype, expected.tobytes())


def test_the_class_of_a_bare_result_is_where_it_says():
    kind = type(reduce(Producer(np.ones(2)), "sum"))
    assert getattr(sys.modules[kind.__module__], kind.__name__) is kind


def test_read_only_is_for_input_only():
    x = np.frombuffer(bytes([1, 2]), np.uint8)
    assert np.from_dlpack(reduce(Producer(x), "sum")) == 3
    with pytest.raises(ValueError, match="read-only"):
        reduce(np.ones((2, 2), np.uint8), "max", 0, out=Producer(x))


def test_an_old_producer_cannot_say_that_it_is_writable():
    out = np.zeros(2)
    with pytest.raises(ValueError, match="read-only"):
        reduce(np.ones((2, 2)), "sum", 0, out=OldProducer(out))
    assert not out.any()


def test_unsupported_device_and_type():
    with pytest.raises(ValueError, match="cuda:0"):
        reduce(CudaProducer(np.ones(3)), "sum")
    with pytest.raises(TypeError, match="no element type"):
        reduce(Producer(np.ones(3, complex)), "sum")


ONES, WHOLE = np.ones(3), foldsmith.Ranges([3], 3, [(0, 0, 0, 3)])
CALLS_WITH_A_VECTOR = {
    "reduce": lambda x: reduce(x, "sum"),
    "second item": lambda x: foldsmith.compile("sum", ())(ONES, x),
    "fuse": lambda x: foldsmith.fuse(lambda x: x + 1)(x),
    "explain": lambda x: foldsmith.compile("sum").explain(x),
    "export": lambda x: foldsmith.compile("sum").export(x, target="hip"),
    "softmax": foldsmith.softmax,
    "log_softmax": foldsmith.log_softmax,
    "rms_norm": foldsmith.rms_norm,
    "layer_norm": foldsmith.layer_norm,
    "token_logprobs": lambda x: foldsmith.token_logprobs(x, x),
    "matmul": lambda x: foldsmith.matmul(x, x),
    "attention": lambda x: foldsmith.attention(x, x, x),
    "topk": lambda x: foldsmith.topk(x, 1),
    "segment_reduce": lambda x: segment_reduce(x, [0, 3], "sum"),
    "Segments": foldsmith.Segments,
    "scatter_reduce": lambda x: foldsmith.scatter_reduce(x, [0, 0, 0], "sum", size=1),
    "Grouping": lambda x: foldsmith.Grouping(x, 1),
    "reduce_many": lambda x: foldsmith.reduce_many([x], "sum"),
    "reduce_stream": lambda x: foldsmith.reduce_stream([x], "sum"),
    "shard": lambda x: foldsmith.shard(x, "sum", offset=0),
    "finish": lambda x: foldsmith.shard(ONES, "sum", offset=0).finish(like=x),
    "combine_slices": foldsmith.combine_slices,
    "copy_ranges": lambda x: foldsmith.copy_ranges([x], WHOLE, np.empty(3)),
}


@pytest.mark.parametrize("name", CALLS_WITH_A_VECTOR)
def test_an_array_on_an_amd_gpu_is_named_as_such(name):
    with pytest.raises(ValueError, match=r"AMD GPU.*ROCm builds of PyTorch.*HIP source"):
        CALLS_WITH_A_VECTOR[name](RocmProducer(ONES))
