"""`matmul`, `dot` and `attention` on NumPy's arrays. The Rust tests hold their bits to the reference."""

import numpy as np
import pytest

import foldsmith
from foldsmith import expr


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((70,), (70,)),
        ((70,), (3, 70, 5)),
        ((2, 9, 70), (70,)),
        ((2, 1, 9, 600), (3, 600, 21)),
        ((4, 0), (0, 3)),
        ((0, 4), (4, 3)),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 1e-3), (np.float32, 1e-6), (np.float64, 1e-14)])
def test_matmul_has_numpys_shapes_and_values(a_shape, b_shape, dtype, tolerance):
    a, b = normal(*a_shape, dtype=dtype), normal(*b_shape, dtype=dtype)
    found, exact = np.asarray(foldsmith.matmul(a, b)), np.matmul(a, b, dtype=np.float64)
    assert (found.dtype, found.shape) == (dtype, exact.shape)
    np.testing.assert_allclose(found, exact, rtol=tolerance, atol=100 * tolerance)


def test_a_row_has_the_same_bits_in_any_batch_layout_and_thread_count():
    a, b = normal(70, 1100), normal(1100, 130)
    whole = foldsmith.matmul(a, b, threads=1)
    for rows in (slice(5, 6), slice(3, 7), slice(None), slice(None, None, -3)):
        for left, right in [(a, b), (np.asfortranarray(a), b), (a, np.asfortranarray(b))]:
            assert_same_bits(foldsmith.matmul(left[rows], right, threads=3), whole[rows])
    assert_same_bits(foldsmith.matmul(b.T, a.T).T, whole)
    assert_same_bits(foldsmith.reduce((a[:, None], b.T), "dot", -1), whole)


def test_a_bias_and_an_expression_come_before_the_one_rounding():
    a, b, bias, gate = (normal(*shape, dtype=np.float16) for shape in [(9, 600), (600, 40), (40,), (9, 40)])
    wide = foldsmith.matmul(a, b, dtype=np.float32)
    assert_same_bits(foldsmith.matmul(a, b, bias=bias), (wide + bias).astype(np.float16))
    out = np.empty((40, 9), np.float16).T
    foldsmith.matmul(a, b, gate, bias=bias, after=lambda y, gate: expr.maximum(y, 0) * gate, out=out)
    assert_same_bits(out, (np.maximum(wide + bias, 0) * gate).astype(np.float16))


def test_any_map_and_reducer_take_the_shapes_of_a_product():
    a, b = normal(30, 50), normal(50, 41)
    longest_paths = foldsmith.fuse(lambda a, b: (a + b).reduce("max"), matmul=True)
    assert_same_bits(longest_paths(a, b), (a[:, :, None] + b).max(1))
    distances = foldsmith.fuse(lambda a, b: abs(a - b).reduce("sum"), matmul=True)
    assert_same_bits(distances(a, b), foldsmith.reduce(abs(a[:, :, None] - b), "sum", 1))


def test_shapes_that_do_not_multiply_are_named():
    with pytest.raises(ValueError, match="3 columns meet 4 rows"):
        foldsmith.matmul(normal(2, 3), normal(4, 5))
    with pytest.raises(ValueError, match="does not broadcast to the product"):
        foldsmith.matmul(normal(2, 3), normal(3, 5), bias=normal(4))
    with pytest.raises(ValueError, match="heads must divide"):
        foldsmith.attention(normal(3, 2, 4), normal(2, 2, 4), normal(2, 2, 4))


def test_a_query_has_the_same_bits_in_prefill_in_decode_and_under_padding():
    query, key, value = normal(4, 600, 24), normal(2, 600, 24), normal(2, 600, 10)
    prefill = foldsmith.attention(query, key, value, causal=True)
    for end in (1, 17, 513, 600):
        step = foldsmith.attention(query[:, end - 1 : end], key[:, :end], value[:, :end], causal=True)
        assert_same_bits(step, prefill[:, end - 1 : end])
    padded = [np.pad(x, [(0, 0), (7, 30), (0, 0)], constant_values=np.nan) for x in (query, key, value)]
    found = foldsmith.attention(*padded, causal=True, mask=~np.isnan(padded[1][0, :, 0]))
    assert_same_bits(found[:, 7:-30], prefill)
