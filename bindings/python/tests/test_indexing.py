"""`topk` and `scatter_reduce` on NumPy's arrays, and the weights and fills of segments."""

import numpy as np
import pytest

import foldsmith


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.int64])
@pytest.mark.parametrize(("shape", "axis", "k"), [((40, 256), -1, 8), ((3, 20_000), 1, 50), ((2000, 3, 2), 0, 7)])
def test_topk_is_the_start_of_a_stable_sort(shape, axis, k, dtype):
    x = (20 * np.random.default_rng(0).standard_normal(shape)).astype(dtype)[::-1]
    for largest in (True, False):
        order = np.argsort(-x.astype(float) if largest else x, axis, kind="stable").take(range(k), axis)
        values, indices = foldsmith.topk(x, k, axis, largest=largest)
        assert_same_bits(indices, order)
        assert_same_bits(values, np.take_along_axis(x, order, axis))


def test_a_bad_k_is_named_and_leaves_out_alone():
    x, out = np.arange(5.0), (np.zeros(6), np.zeros(6, np.int64))
    with pytest.raises(ValueError, match="k is 6, but axis 0 has only 5"):
        foldsmith.topk(x, 6, out=out)
    with pytest.raises(ValueError, match="k must not be negative"):
        foldsmith.topk(x, -1)
    with pytest.raises(ValueError, match="contiguous"):
        foldsmith.topk(x, 3, out=tuple(each[::2] for each in out))
    assert not out[0].any()
    foldsmith.topk(x, 2, out=tuple(each[:2] for each in out))
    assert [each.tolist() for each in out] == [[4, 3, 0, 0, 0, 0]] * 2


@pytest.mark.parametrize("op", ["sum", "mean", "var", "logsumexp", "argmax"])
@pytest.mark.parametrize("features", [(), (3, 5)])
def test_each_result_has_the_bits_of_its_entries_reduced_alone(op, features):
    rng = np.random.default_rng(1)
    values, weights = rng.standard_normal((6000, *features), np.float32), rng.random(6000, np.float32)
    index = (rng.random(6000) ** 5 * 9).astype(np.int16) * 2
    weighted = values * weights.reshape(-1, *[1] * len(features))
    plain = foldsmith.scatter_reduce(values, index, op, size=18, fill=-1)
    kept = foldsmith.scatter_reduce(values, foldsmith.Grouping(index, 18), op, weights=weights, fill=-1)
    for found, terms in [(plain, values), (kept, weighted)]:
        assert_same_bits(found[::2], np.stack([foldsmith.reduce(terms[index == i], op, 0) for i in range(0, 18, 2)]))
        assert (found[1::2] == -1).all()


def test_a_map_gets_each_entrys_weights():
    table, offsets, indices = np.array([[1.0, 10], [2, 20]]), [0, 3, 3], [1, 0, 1]
    scale, is_kept = np.array([1, 2, 3], np.float32), np.array([True, True, False])
    bags = {"indices": indices, "fill": 0}
    assert foldsmith.segment_reduce(table, offsets, "mean", weights=scale, **bags).tolist() == [
        [10 / 3, 100 / 3],
        [0, 0],
    ]
    assert foldsmith.segment_reduce(table, offsets, "dot", weights=scale, **bags).tolist() == [[10, 100], [0, 0]]
    low, high = foldsmith.segment_reduce(
        table, offsets, ["min", "max"], weights=(scale, is_kept), map=lambda x, scale, keep: (x + scale) * keep, **bags
    )
    assert (low.tolist(), high.tolist()) == ([[0, 0], [0, 0]], [[3, 21], [0, 0]])


def test_mistakes_are_named_and_leave_out_alone():
    values, out = np.ones(3), np.full(4, 7.0)
    for index, options, words in [
        ([0, 4, -1], {}, "entry 1 has the index 4, which is not in 0..4"),
        ([0, 1], {}, "index has 2 entries, but values has 3"),
        ([0, 1, 2], {"weights": np.ones(4)}, "weights must have shape"),
        ([0, 1, 2], {"status": np.zeros(1, np.int32)}, "status needs"),
        (foldsmith.Grouping([0, 1, 2], 3), {}, "size is 4, but the Grouping has 3"),
    ]:
        with pytest.raises(ValueError, match=words):
            foldsmith.scatter_reduce(values, index, "sum", size=4, out=out, **options)
    with pytest.raises(TypeError, match="needs size"):
        foldsmith.scatter_reduce(values, [0, 1, 2], "sum")
    with pytest.raises(TypeError, match="the fill is NaN"):
        foldsmith.scatter_reduce(values, [0, 1, 2], "argmax", size=4, fill=np.nan)
    assert (out == 7).all()
    assert foldsmith.scatter_reduce(np.ones((0, 2)), [], "max", size=1, fill=0).tolist() == [[0, 0]]
