from functools import partial

import array_api_strict as xp
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from foldsmith import reduce, softmax

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.mark.parametrize("cut", [lambda a: a[:2, :4], lambda a: a[:4, :2].T, lambda a: a[5:1:-2, ::-2]])
def test_strided_out_is_written_and_its_gaps_are_not(cut):
    found, expected = np.full((8, 8), -1, np.float32), np.full((8, 8), -1, np.float32)
    out = cut(found)
    assert reduce(X, "sum", 1, out=out) is out
    cut(expected)[...] = X.sum(1)
    assert_array_equal(found, expected)


def test_out_without_axes_stays_an_array():
    out = np.zeros((), np.float32)
    assert reduce(X, "max", out=out) is out
    assert out == 23


def test_out_names_the_result_type():
    assert reduce(np.float32([2**24, 1]), "sum", out=np.zeros(())) == 2**24 + 1


def test_pair():
    rows = np.zeros((2, 2, 1, 4), np.float32)
    mean, var = rows
    result = reduce(X, "mean_var", 1, keepdims=True, out=(mean, var))
    assert result[0] is mean and result[1] is var
    assert_array_equal(rows, reduce(X, "mean_var", 1, keepdims=True))


def test_out_of_another_library():
    assert reduce(X, "sum", (0, 1), out=torch.zeros(4)).tolist() == X.sum((0, 1)).tolist()
    assert_array_equal(reduce(torch.from_numpy(X), "sum", (0, 1), out=np.zeros(4)), X.sum((0, 1)))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("keywords", "cut", "error", "cause"),
    [
        ({}, lambda a: a[:5], ValueError, r"shape \[5\].*\[4\]"),
        ({"keepdims": True}, lambda a: a[:4], ValueError, "shape"),
        ({}, lambda a: read_only(a[:4]), ValueError, "read-only"),
        ({}, lambda a: np.lib.stride_tricks.as_strided(a, (4,), (0,)), ValueError, "overlap|same"),
        ({}, lambda a: np.lib.stride_tricks.as_strided(a, (4,), (5,)), ValueError, "multiples"),
        ({}, lambda a: a[:4].view(np.int32), TypeError, "i32"),
        ({"dtype": "f64"}, lambda a: a[:4], TypeError, "f32.*f64"),
        ({}, lambda a: a[0], TypeError, "scalar"),
        ({}, lambda a: (a[:4], a[4:8]), TypeError, "one array"),
        ({"op": "mean_var"}, lambda a: a[:4], TypeError, "pair"),
        ({"op": "mean_var"}, lambda a: (a[:4], a[3:7]), ValueError, "overlap"),
        ({"op": "mean_var"}, lambda a: (a[:4], a[4:12:2]), ValueError, "same strides"),
        ({"op": "mean_var"}, lambda a: (a[:4], a[4:12].view(np.float64)), TypeError, "f64"),
    ],
)
def test_a_refused_out_is_untouched(keywords, cut, error, cause):
    memory = np.full(12, -1, np.float32)
    with pytest.raises(error, match=cause):
        reduce(X, **{"op": "sum", **keywords}, axis=(0, 1), out=cut(memory))
    assert (memory == -1).all()


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_overlap_with_the_input(convert):
    x = X.copy()
    with pytest.raises(ValueError, match="overlap"):
        reduce(x[::-1], "sum", 0, out=convert(x[0]))
    assert_array_equal(x, X)


HUGE = (1 << 45, 2)


@pytest.mark.parametrize(
    "x",
    [np.broadcast_to(np.float32(1), HUGE), torch.ones(1).expand(HUGE), xp.broadcast_to(xp.ones(1), HUGE)],
    ids=["numpy", "torch", "dlpack"],
)
@pytest.mark.parametrize("call", [partial(reduce, op="sum", axis=1), softmax], ids=["reduce", "softmax"])
def test_no_memory_for_the_output_is_an_exception(x, call):
    with pytest.raises(MemoryError, match=r"allocate|memory"):
        call(x)
