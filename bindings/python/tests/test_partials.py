import functools

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from foldsmith import Ranges, combine_slices, copy_ranges

X = np.random.default_rng(0).standard_normal((11, 3, 4, 10), np.float32)
REQUESTS = [(1, 5, 0, 30), (0, 0, 40, 100), (0, 100, 140, 20), (1, 7, 33, 0)]
RANGES = Ranges([120, 40], 170, REQUESTS)
SOURCES = [X[0], X[1, 0]]


@pytest.mark.parametrize(("op", "function"), [("sum", np.add), ("min", np.minimum), ("max", np.maximum)])
def test_slices_are_combined_from_left_to_right(op, function):
    for x in (X, X[::3, :, :, 2:7], X[:, 1, 2, ::2], X[:1], X[:, :0], X[:, 0, 0, 0], np.broadcast_to(X[0], X.shape)):
        assert_array_equal(combine_slices(x, op), functools.reduce(function, x), strict=True)


def test_slices_accumulate_into_a_block_of_a_wider_array():
    x, whole = X.astype(np.float16), np.ones((3, 4, 16), np.float32)
    expected, out = whole.copy(), whole[..., 2:12]
    expected[..., 2:12] = functools.reduce(np.add, x, out)
    assert combine_slices(x, out=out, accumulate=True) is out
    assert_array_equal(whole, expected)
    assert_array_equal(combine_slices(x, dtype="f32"), functools.reduce(np.add, x.astype(np.float32)), strict=True)


def test_bad_slices_write_nothing():
    x, out = X.copy(), np.zeros(X.shape[1:], np.float32)
    for error, words, call in [
        (ValueError, "no axes", lambda: combine_slices(x[0, 0, 0, 0])),
        (ValueError, "sources must be", lambda: combine_slices(x[:0], out=out)),
        (ValueError, "sum, min or max", lambda: combine_slices(x, "mean", out=out)),
        (ValueError, "negative", lambda: combine_slices(x[::-1], out=out)),
        (ValueError, "contiguous", lambda: combine_slices(x[:, ::2, ::3, :5], out=out[::2, :2, :5])),
        (ValueError, "out has shape", lambda: combine_slices(x, out=out[0])),
        (ValueError, "overlaps", lambda: combine_slices(x, out=x[0])),
        (ValueError, "read-only", lambda: combine_slices(x, out=np.broadcast_to(out, out.shape))),
        (TypeError, "cannot be combined", lambda: combine_slices(x, out=out.view(np.int32))),
        (TypeError, "needs an array in out", lambda: combine_slices(x, accumulate=True)),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert not out.any() and np.array_equal(x, X)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_ranges_move_as_in_a_loop(accumulate, dtype):
    sources, expected = [source.astype(dtype) for source in SOURCES], np.full(170, 7, np.float32)
    for peer, source, destination, size in REQUESTS:
        part = expected[destination:][:size]
        part[:] = part * accumulate + sources[peer].ravel()[source:][:size]
    for ranges, coalesce in [(RANGES, True), (Ranges(np.array([120, 40]), 170, np.array(REQUESTS)), False)]:
        out = np.full((17, 10), 7, np.float32)
        assert copy_ranges(sources, ranges, out, accumulate=accumulate, coalesce=coalesce) is out
        assert_array_equal(out.ravel(), expected)


def test_bad_ranges_write_nothing():
    out = np.zeros(170, np.float32)
    for error, words, call in [
        (ValueError, "request 1 must be four", lambda: Ranges([4], 4, [(0, 0, 0, 1), (0, -1, 1, 1)])),
        (ValueError, "request 0 must be four", lambda: Ranges([4], 4, np.ones((1, 4)))),
        (ValueError, "request 0 reads", lambda: Ranges([4], 4, [(0, 2, 0, 3)])),
        (ValueError, "overlap", lambda: Ranges([4], 4, [(0, 0, 0, 2), (0, 0, 1, 2)])),
        (ValueError, "a length", lambda: Ranges([-1], 4, [])),
        (ValueError, "no source", lambda: copy_ranges([], Ranges([], 170, []), out)),
        (ValueError, "2 source", lambda: copy_ranges(SOURCES[:1], RANGES, out)),
        (ValueError, "source 0 has 40 elements", lambda: copy_ranges(SOURCES[::-1], RANGES, out)),
        (ValueError, "out has 169 elements", lambda: copy_ranges(SOURCES, RANGES, out[1:])),
        (ValueError, "source 0 must be contiguous", lambda: copy_ranges([X[0].T, X[1, 0]], RANGES, out)),
        (ValueError, "overlaps", lambda: copy_ranges([X[0], out[:40]], RANGES, out)),
        (ValueError, "read-only", lambda: copy_ranges(SOURCES, RANGES, np.broadcast_to(out, out.shape))),
        (TypeError, "source 1 holds i32", lambda: copy_ranges([X[0], X[1, 0].view(np.int32)], RANGES, out)),
        (TypeError, "list of arrays", lambda: copy_ranges(X, RANGES, out)),
        (TypeError, "foldsmith.Ranges", lambda: copy_ranges(SOURCES, REQUESTS, out)),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert not out.any()


def test_autograd_notices_a_write_to_a_tensor():
    x, total, bucket = torch.from_numpy(X), torch.zeros(X.shape[1:]), torch.zeros(170)
    combine_slices(x, out=total)
    copy_ranges([x[0], x[1, 0]], RANGES, bucket)
    assert total._version == bucket._version == 1
    assert torch.equal(total, functools.reduce(torch.add, x)) and torch.equal(total, combine_slices(x))
    assert torch.equal(bucket[40:160], x[0].ravel())
    with pytest.raises(ValueError, match="grad"):
        copy_ranges([x[0], x[1, 0]], RANGES, bucket.requires_grad_())
