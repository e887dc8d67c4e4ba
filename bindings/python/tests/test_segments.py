"""`segment_reduce`, against `reduce` on each segment."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import array_api_strict
import numpy as np
import pytest
import torch

import foldsmith
from foldsmith import Reducer, Segments, _integers, expr, reduce, segment_reduce

OPS = "sum mean prod min max absmax argmin argmax l1 l2 sumsq logsumexp var mean_var any all".split()  # noqa: SIM905
# Every kind of block, and a first offset above 0.
FILLED = np.cumsum([2, 3, 1, 17, 64, 511, 513, 5, 2048, 7001, 2])
OFFSETS = np.sort(np.concatenate([FILLED, FILLED[[0, 4, 4, -1]]]))
COUNT = int(OFFSETS[-1]) + 3
HISTOGRAM = Reducer(
    [0] * 11,
    lambda a, b: [m + n for m, n in zip(a, b, strict=True)],
    step=lambda counts, x: [count + (expr.floor(x + 5) == i) for i, count in enumerate(counts)],
    exact=True,
)


def noise(*shape, dtype="float32"):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def one_by_one(values, offsets, op, **keywords):
    results = [reduce(values[start:end], op, 0, **keywords) for start, end in itertools.pairwise(offsets)]
    return tuple(map(np.stack, zip(*results, strict=True))) if isinstance(results[0], tuple) else np.stack(results)


def assert_same(found, expected):
    assert type(found) is type(expected)
    for own, other in zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]:
        assert (own.dtype, own.shape) == (other.dtype, other.shape)
        np.testing.assert_array_equal(own.view(f"u{own.itemsize}"), other.view(f"u{own.itemsize}"))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("features", [(), (2, 3)])
def test_each_segment_has_the_bits_of_reduce(op, features):
    values, offsets = noise(COUNT, *features), FILLED if op.startswith("arg") else OFFSETS
    assert_same(segment_reduce(values, offsets, op), one_by_one(values, offsets, op))


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint32", "bool"])
def test_types_of_values(dtype):
    values = np.abs(noise(COUNT) * 3).astype(dtype)
    assert_same(segment_reduce(values, OFFSETS, "sum"), one_by_one(values, OFFSETS, "sum"))


@pytest.mark.parametrize(
    ("op", "keywords"),
    [
        ("sum", {"dtype": "f64"}),
        ("var", {"correction": 1}),
        ("sum", {"target": "interpreter"}),
        (["min", "mean_var", "sum"], {"correction": 1}),
        (["max"], {}),
        ("sum", {"map": lambda x: x * x, "after": expr.sqrt}),
        (Reducer(0.0, expr.maximum, lambda peak: (peak, -peak)), {}),
        (HISTOGRAM, {}),
        (["sum", HISTOGRAM], {"dtype": "f64"}),
    ],
)
def test_keywords_lists_and_reducers(op, keywords):
    values = noise(COUNT, 2)
    assert_same(segment_reduce(values, OFFSETS, op, **keywords), one_by_one(values, OFFSETS, op, **keywords))


FORMS = [
    list,
    tuple,
    torch.tensor,
    lambda numbers: np.repeat(numbers, 2)[::2],
    lambda numbers: np.array(numbers[::-1], np.uint64)[::-1],
    lambda numbers: torch.tensor(numbers, dtype=torch.int16),
    *(lambda numbers, kind=kind: np.array(numbers, kind) for kind in "bBhHiIqQ"),
]


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_offsets_and_indices(form):
    found = segment_reduce(np.array([1.0, 10, 100]), form([0, 1, 1, 4]), "sum", indices=form([2, 0, 1, 0]))
    assert found.tolist() == [100, 0, 12]


def test_indices_in_the_call_or_in_the_segments():
    table, indices = noise(50, 19), np.random.default_rng(1).integers(50, size=COUNT)
    expected, plain = one_by_one(table[indices], OFFSETS, "mean"), Segments(OFFSETS)
    assert_same(segment_reduce(table, OFFSETS, "mean", indices=indices), expected)
    assert_same(segment_reduce(table, plain, "mean", indices=indices), expected)
    assert_same(segment_reduce(table, Segments(OFFSETS, indices=indices, sources=50), "mean"), expected)
    assert_same(segment_reduce(table[indices], plain, "mean"), expected)


def test_segments_keep_their_own_copy_and_explain_it():
    offsets = OFFSETS.copy()
    segments = Segments(offsets)
    offsets[:] = 0
    assert len(segments) == len(OFFSETS) - 1
    assert f"{len(segments)} segments" in repr(segments)
    assert all(kind in segments.explain() for kind in ("stream", "vector", "long"))
    assert_same(segment_reduce(noise(COUNT), segments, "sum"), one_by_one(noise(COUNT), OFFSETS, "sum"))


@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy, array_api_strict.asarray])
def test_values_that_are_not_contiguous(library):
    values = noise(3, 2 * COUNT)
    for view in (lambda x: x.T[::2, :], lambda x: x[1, ::2]):
        found = segment_reduce(view(library(values)), OFFSETS, "sum")
        assert type(found) is type(library(values))
        assert_same(np.from_dlpack(found), one_by_one(view(values), OFFSETS, "sum"))


@pytest.mark.parametrize("library", [torch.from_numpy, array_api_strict.asarray])
@pytest.mark.parametrize("op", ["sum", HISTOGRAM])
def test_results_are_of_the_values_library(library, op):
    values = library(noise(COUNT))
    found = segment_reduce(values, library(OFFSETS), op)
    assert type(found) is type(values)
    assert_same(np.from_dlpack(found), one_by_one(noise(COUNT), OFFSETS, op))


def test_nothing_to_reduce():
    assert segment_reduce(noise(5, 2), [3], "argmax").shape == (0, 2)
    assert segment_reduce(noise(5, 0), range(3), "sum").shape == (2, 0)
    assert segment_reduce(noise(0), [0, 0, 0], "prod").tolist() == [1, 1]
    assert segment_reduce(noise(0), [0, 0], "sum", indices=[]).tolist() == [0]


def test_out():
    values, rows = noise(COUNT), len(OFFSETS) - 1
    wide, pair = np.zeros(rows), (torch.zeros(rows), None)
    assert segment_reduce(values, OFFSETS, "sum", out=wide) is wide
    assert_same(wide, one_by_one(values, OFFSETS, "sum", dtype="f64"))
    low, high = segment_reduce(values, OFFSETS, ["min", "max"], out=pair)
    assert low is pair[0]
    assert_same((low.numpy(), high), one_by_one(values, OFFSETS, ["min", "max"]))


@pytest.mark.parametrize(
    ("last_op", "last_out", "cause"),
    [
        ("max", lambda values, out: out[0], "overlap"),
        ("max", lambda values, out: values[:2], "overlap"),
        ("argmax", lambda values, out: None, "row 1 is empty"),
    ],
)
def test_an_error_in_a_later_pass_leaves_out_unchanged(last_op, last_out, cause):
    values, out = noise(4), np.full((8, 2), -1, np.float32)
    with pytest.raises(ValueError, match=cause):
        segment_reduce(values, [0, 4, 4], ["sum"] * 8 + [last_op], out=(*out, last_out(values, out)))
    assert (out == -1).all()


def test_out_of_several_passes():
    values, ops = noise(COUNT), ["sum"] * 8 + ["min", "argmax"]
    out = (*np.zeros((9, len(FILLED) - 1), np.float32), np.zeros(len(FILLED) - 1, np.int64))
    segment_reduce(values, FILLED, ops, out=out)
    assert_same(out, tuple(one_by_one(values, FILLED, op) for op in ops))


def test_threads_change_no_bit_and_share_one_analysis():
    offsets = np.cumsum([0, *np.random.default_rng(2).integers(40, size=20_000), 1_000_003])
    values, segments = noise(offsets[-1]), Segments(offsets)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: segment_reduce(values, segments, "sum", threads=n), [1, 2, 3, 7] * 2))
    for result in results:
        assert_same(result, results[0])
    assert results[0][-1] == reduce(values[offsets[-2] :], "sum")


@pytest.mark.parametrize(
    ("offsets", "keywords", "error", "cause"),
    [
        ([0, 3, 2, 4], {}, ValueError, "row 1 "),
        ([-1, 2], {}, ValueError, "row 0 "),
        ([0, 2, 4, 5], {}, ValueError, "row 2 "),
        (np.array([0, 1, 1 << 63], np.uint64), {}, ValueError, "row 1 "),
        ([0, 1 << 64], {}, ValueError, r"offsets\[1\] does not fit"),
        ([], {}, ValueError, r"n \+ 1 offsets"),
        ([0, 1.0], {}, TypeError, r"offsets\[1\] must be an int"),
        (np.zeros(2), {}, TypeError, "offsets must hold integers"),
        (np.zeros((2, 2), int), {}, ValueError, "offsets must have one axis"),
        (None, {}, TypeError, "offsets must be an array or a list"),
        ([0, 1, 3], {"indices": [0, 1, 4]}, ValueError, "row 1 has the index 4"),
        ([0, 1, 3], {"indices": np.array([-1, 1, 2], np.int8)}, ValueError, "row 0 has the index -1"),
        ([0, 1, 3], {"indices": [0, 1]}, ValueError, "row 1 "),
        ([0, 1, 1], {"op": "argmin"}, ValueError, "row 1 "),
        ([0, 4], {"op": "median"}, ValueError, "median"),
        ([0, 4], {"op": len}, TypeError, "op must be"),
        ([0, 4], {"threads": 0}, ValueError, "threads"),
        ([0, 4], {"status": np.zeros(1, np.int32)}, ValueError, "on one GPU"),
        ([0, 4], {"out": np.zeros(2)}, ValueError, "out has shape"),
        ([0, 1, 4], {"out": np.zeros(4)[::2]}, ValueError, "out must be contiguous"),
        ([0, 4], {"op": "mean_var", "out": np.zeros(1)}, TypeError, "out must have 2"),
        ([0, 4], {"op": HISTOGRAM, "out": np.zeros((1, 11))}, TypeError, "list result"),
    ],
)
def test_errors(offsets, keywords, error, cause):
    with pytest.raises(error, match=cause):
        segment_reduce(noise(4), offsets, **{"op": "sum", **keywords})


def test_errors_of_values_and_segments():
    values, gathering = noise(4), Segments([0, 2], indices=[1, 0], sources=2)
    for call, error, cause in [
        (lambda: segment_reduce(np.float32(1), [0, 1], "sum"), ValueError, "must have an axis"),
        (lambda: segment_reduce(values, range(5), "sum", out=values), ValueError, "overlap"),
        (lambda: segment_reduce(torch.ones(2, requires_grad=True), [0, 2], "sum"), ValueError, "requires grad"),
        (lambda: segment_reduce(np.ma.ones(4)[::2], [0, 2], "sum"), TypeError, "mask"),
        (lambda: segment_reduce(values, gathering, "sum"), ValueError, "gather from 2 rows, but values has 4"),
        (lambda: segment_reduce(values, gathering, "sum", indices=[0, 0]), TypeError, "indices of their own"),
        (lambda: segment_reduce(values, gathering, "sum", status=values), TypeError, "leave out status"),
        (lambda: foldsmith.Segments([0, 1], indices=[0]), TypeError, "sources"),
        (lambda: foldsmith.Segments([0, 1], indices=[0], sources=-1), ValueError, "sources"),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert_same(values, noise(4))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.uint32, torch.uint64])
@pytest.mark.parametrize(("indices", "are_valid"), [([], True), ([0, 99], True), ([0, 100], False), ([0, -1], False)])
def test_the_check_of_indices_that_a_gpu_makes(dtype, indices, are_valid):
    assert _integers.all_below(_integers.integers(torch.tensor(indices).to(dtype), "indices"), 100) is are_valid
