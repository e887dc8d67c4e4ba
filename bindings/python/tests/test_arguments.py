import importlib.metadata
import inspect

import array_api_strict
import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import foldsmith
from foldsmith import reduce

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def test_module():
    assert str(inspect.signature(reduce)) == (
        "(x, op, axis=None, *, map=None, after=None, write=None, accumulate=False, keepdims=False, dtype=None, "
        "out=None, correction=0, order='logical', threads=None, target=None)"
    )
    assert inspect.isbuiltin(reduce)
    assert foldsmith.targets()[-1] == "interpreter"
    assert foldsmith.__version__ == importlib.metadata.version("foldsmith")


@pytest.mark.parametrize("axis", [(0, 2), [2, 0], (-1, np.int8(0)), range(0, 3, 2), np.array([0, 2])])
def test_several_axes(axis):
    assert_array_equal(reduce(X, "sum", axis), X.sum((0, 2)))


@pytest.mark.parametrize("axis", [1, -2, np.int64(1), np.array(1), torch.tensor(1), [1]])
def test_one_axis(axis):
    assert_array_equal(reduce(X, "sum", axis), X.sum(1))


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (
            np.float64,
            ["f64", "float64", " F64 ", float, np.float64, np.dtype("f8"), torch.float64, array_api_strict.float64],
        ),
        (np.int64, ["i64", "int64", np.dtype("i8"), int, np.longlong, torch.long]),
        (np.int8, ["int8", "Int8", np.int8, np.dtype("i1"), torch.int8]),
        (np.bool_, ["bool", bool, np.bool_, torch.bool]),
        (ml_dtypes.bfloat16, ["bf16", "bfloat16", ml_dtypes.bfloat16, torch.bfloat16]),
    ],
)
def test_dtype(expected, spellings):
    assert {reduce(np.int32([1, 2]), "sum", dtype=dtype).dtype for dtype in spellings} == {np.dtype(expected)}


@pytest.mark.parametrize(("name", "offered"), [("i8", '"int8" or "int64"'), (" U8", '"uint8" or "uint64"')])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, dtype: reduce(x, "sum", dtype=dtype),
        lambda x, dtype: foldsmith.compile("sum", dtype=dtype),
        lambda x, dtype: reduce(x, "sum", map=lambda x: x.astype(dtype)),
        lambda x, dtype: foldsmith.segment_reduce(x, [0, 1], "sum", dtype=dtype),
        lambda x, dtype: foldsmith.reduce_stream([x], "sum", dtype=dtype),
    ],
)
def test_names_that_numpy_reads_as_64_bits_are_refused(call, name, offered):
    with pytest.raises(TypeError, match=offered):
        call(np.ones(1000, np.int64), name)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes_can_be_named_in_a_fused_call(dtype):
    x, expected = np.array([3, 7], dtype), dtype(7)
    assert_array_equal(reduce(x, ["max"], dtype=dtype.__name__)[0], expected, strict=True)
    assert_array_equal(reduce(x, ["max"], out=[np.zeros((), dtype)])[0], expected, strict=True)


def test_names_forgive_case_and_spaces():
    assert reduce(X, " Max ", order="Memory", target="INTERPRETER") == 23


@pytest.mark.parametrize(
    ("keywords", "error", "cause"),
    [
        ({"op": "median"}, ValueError, "median.*logsumexp"),
        ({"op": np.sum}, TypeError, "str"),
        ({"op": "bitand"}, TypeError, "f32"),
        ({"axis": 3}, ValueError, "axis 3"),
        ({"axis": 10**30}, ValueError, "out of range"),
        ({"axis": (1, -2)}, ValueError, "axis"),
        ({"axis": 1.0}, TypeError, "axis must be"),
        ({"axis": True}, TypeError, "axis must be"),
        ({"axis": ""}, TypeError, "axis must be"),
        ({"dtype": "f128"}, TypeError, "f128"),
        ({"dtype": torch.complex64}, TypeError, "complex64"),
        ({"dtype": np.int32}, TypeError, "i32"),
        ({"correction": X}, TypeError, "correction must be one number; got ndarray"),
        ({"order": "C"}, ValueError, "logical"),
        ({"threads": 0}, ValueError, "at least 1"),
        ({"threads": -1}, ValueError, "at least 1"),
        ({"target": "z80"}, ValueError, "interpreter"),
        ({"x": np.ones((1,) * 17)}, ValueError, "16"),
        ({"x": np.ones(0), "op": "argmax"}, ValueError, "argmax"),
    ],
)
def test_bad_arguments(keywords, error, cause):
    with pytest.raises(error, match=cause):
        reduce(**{"x": X, "op": "sum", **keywords})
