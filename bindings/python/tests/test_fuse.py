import numpy as np
import pytest

import foldsmith
from foldsmith import expr

RNG = np.random.default_rng(0)


@foldsmith.fuse(axis=-1)
def quantised_norm(x, w):
    y = x * expr.rsqrt((x * x).reduce("mean") + 1e-6) * w
    step = y.reduce("absmax") / 127
    return expr.round(y / step).astype("int8"), step


@pytest.mark.parametrize("shape", [(1, 576), (5, 3, 700), (40, 1), (2, 70_000), (0, 8)])
def test_dependent_reductions_have_the_bits_of_separate_steps(shape):
    x, w = RNG.standard_normal(shape, "f4"), RNG.standard_normal(shape[-1], "f4")
    mean_square = foldsmith.reduce(x * x, "mean", -1, keepdims=True)
    y = x * (1 / np.sqrt(mean_square + np.float32(1e-6))) * w
    step = np.abs(y).max(-1) / np.float32(127)
    codes, steps = quantised_norm(x, w)
    np.testing.assert_array_equal(steps, step, strict=True)
    np.testing.assert_array_equal(codes, np.round(y / step[..., None]).astype("int8"), strict=True)


def test_a_function_without_a_reduction_is_elementwise():
    a, b = RNG.standard_normal((4, 1)), RNG.standard_normal(9)
    np.testing.assert_array_equal(foldsmith.fuse(lambda a, b, k: a * k + b)(a, b, 3), a * 3 + b, strict=True)


def test_an_array_of_one_value_for_each_row_keeps_a_result_a_result():
    x, scales = np.arange(12).reshape(3, 4), np.array([[1], [2], [3]])
    scaled = foldsmith.fuse(lambda x, scale: x.reduce("sum") * scale, 1)
    assert scaled(x, scales).tolist() == [6, 44, 114]
    assert scaled(x, np.ones(4, int)).shape == (3, 4)


def test_a_row_of_one_element_is_still_written():
    centred = foldsmith.fuse(lambda x: (x - x.reduce("mean"), x.reduce("max").astype(x)), axis=1)
    assert [each.shape for each in centred(np.ones((3, 1)))] == [(3, 1), (3,)]


def test_options_and_destinations():
    x, out = RNG.standard_normal((6, 50), "f4"), (np.empty((1, 50), "f4"), np.empty((1, 50), "f2"))
    moments = foldsmith.fuse(lambda x: x.reduce("mean_var", correction=1), 0, keepdims=True, threads=1)
    moments(x, out=out)
    mean, var = foldsmith.reduce(x, "mean_var", 0, keepdims=True, correction=1)
    np.testing.assert_array_equal(out[0], mean)
    np.testing.assert_array_equal(out[1], var.astype("f2"))
    assert foldsmith.fuse(lambda x: x.reduce("sum"), dtype="f64")(x).dtype == np.float64


def test_a_reducer_of_several_values():
    dot = foldsmith.Reducer(0, lambda a, b: a + b, step=lambda total, pair: total + pair[0] * pair[1])
    assert foldsmith.fuse(lambda a, b: a.reduce(dot, b))(np.arange(4), np.arange(4)) == 14


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: foldsmith.fuse(-1), "takes a function"),
        (lambda: foldsmith.fuse(lambda x: x.reduce("sum", 1))(np.ones((2, 2))), "its axes are an argument"),
        (lambda: foldsmith.fuse(lambda x: x.reduce(sum))(np.ones(2)), "must be a str"),
        (lambda: foldsmith.fuse(lambda x: None)(np.ones(2)), "got NoneType"),
    ],
)
def test_mistakes_are_named(attempt, words):
    with pytest.raises(TypeError, match=words):
        attempt()


def test_the_value_at_a_position_and_the_length_of_a_row():
    x, labels, out = np.arange(12.0).reshape(3, 4) ** 2, np.array([[3], [0], [2]]), np.zeros(3)
    picked = foldsmith.fuse(lambda x, label: x.at(label) / expr.count(), axis=1)
    assert picked(x, labels).tolist() == (np.take_along_axis(x, labels, 1)[:, 0] / 4).tolist()
    with pytest.raises(ValueError, match="position"):
        picked(x, labels + 1, out=out)
    assert not out.any()


def test_the_maximum_and_the_sum_of_exponentials():
    x = np.random.default_rng(0).standard_normal((3, 50))
    maximum, total = foldsmith.fuse(lambda x: x.max_and_sum_exp(), axis=1)(x)
    assert maximum.tolist() == x.max(1).tolist()
    assert np.allclose(total, np.exp(x - x.max(1, keepdims=True)).sum(1), rtol=1e-14, atol=0)
