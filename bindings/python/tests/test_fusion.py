import gc
import math
import operator
import weakref

import array_api_strict
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import foldsmith
from foldsmith import Reducer, expr, reduce

A, B = np.random.default_rng(0).standard_normal((2, 5, 77), np.float32)
WIDE_A, WIDE_B = A.astype(np.float64), B.astype(np.float64)


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def squared_error(a, b):
    return (a - b) * (a - b)


@pytest.mark.parametrize("library", [np, torch, array_api_strict])
@pytest.mark.parametrize("axis", [0, -1, None])
def test_arrays_broadcast_and_keep_their_library(library, axis):
    a, b = library.asarray(A), library.asarray(B[0])
    found = reduce((a, b), "sum", axis, map=squared_error)
    assert type(found) is (np.float32 if library is np and axis is None else type(a))
    assert_close(found if library is np else np.from_dlpack(found), squared_error(WIDE_A, WIDE_B[0]).sum(axis))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (1 + a) * (2 - b) / 3 + 2 / (1 + abs(a)) - 4 * -b + +a,
        lambda a, b: abs(a) ** b + 2**a + a**2,
        lambda a, b: ((a < b) & (a >= 0)) | (~(a <= -1) ^ (True & (b > 0.5))),
        lambda a, b: (np.rint(a) == np.floor(b)) | (np.ceil(a) != 1),
        lambda a, b: (10 * a).astype(np.int8) & 7,
        lambda a, b: np.where(np.logical_and(a, b > 0), np.exp(a), np.log(np.abs(b))),
        lambda a, b: np.clip(np.tanh(a), -0.5, None) + np.sqrt(np.square(b)) + np.minimum(a, np.maximum(b, 0)),
        lambda a, b: (np.float32(0.5) < a) * np.float32(2) + np.isnan(b),
        lambda a, b: np.where(np.isfinite(a) & ~np.isinf(b), np.sin(a) * np.cos(b) + np.log1p(np.expm1(a * a)), 0),
    ],
)
def test_a_function_traces_as_numpy_runs_it(function):
    assert_close(reduce((A, B), "max", (), map=function), function(A, B))


@pytest.mark.parametrize(
    "name",
    [
        "sqrt",
        "rsqrt",
        "exp",
        "log",
        "tanh",
        "erf",
        "round",
        "floor",
        "ceil",
        "isnan",
        "isfinite",
        "isinf",
        "sin",
        "cos",
        "log1p",
        "expm1",
    ],
)
def test_functions_of_one_value(name):
    x = torch.from_numpy(3 * A)
    x[0, :4] = torch.tensor([math.nan, math.inf, -math.inf, 1e22])
    torch.testing.assert_close(reduce(x, "max", (), map=getattr(expr, name)), getattr(torch, name)(x), equal_nan=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint32", "int64", "uint64"])
def test_shifts_are_numpys_for_every_amount(dtype):
    x = np.array([[0], [1], [-1], [93], [-93], [2**62 + 2**30 + 5]]).astype(dtype)
    amounts = np.arange(-2, 67).astype(dtype)
    for shift in (operator.lshift, operator.rshift, np.left_shift, lambda x, n: (3 << n) ^ (99 >> n) ^ (x >> 70)):
        assert_array_equal(reduce((x, amounts), "max", (), map=shift), shift(x, amounts), strict=True)


def test_functions_of_several_values():
    found = reduce(
        (A, B), "sum", 1, map=lambda a, b: expr.fma(expr.minimum(a, b), expr.maximum(a, 0), expr.clip(b, 0, 1))
    )
    assert_close(found, (np.minimum(A, B) * np.maximum(A, 0) + B.clip(0, 1)).sum(1))
    assert_close(reduce(A, "sum", 1, map=lambda a: expr.where(expr.index() <= expr.index(0), a, 0)), np.tril(A).sum(1))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_a_list_of_ops_has_the_plain_results(dtype):
    x = (10 * A).astype(dtype)
    found = reduce(x, ["min", "argmax", "mean_var", "sum", "var"], 1, correction=1)
    moments = reduce(x, "mean_var", 1, correction=1)
    expected = (reduce(x, "min", 1), reduce(x, "argmax", 1), *moments, reduce(x, "sum", 1), moments[1])
    for ours, plain in zip(found, expected, strict=True):
        assert_array_equal(ours, plain, strict=True)
    assert type(reduce(x, ["min"])) is tuple


@pytest.mark.parametrize("name", ["arg_max", "Arg-Min", "mean-var", "MeanVar"])
def test_any_spelling_of_an_op_in_a_list(name):
    x = A.astype(np.float16)
    plain = reduce(x, name, 1)
    assert_array_equal(reduce(x, [name], 1), plain if isinstance(plain, tuple) else (plain,), strict=True)


@pytest.mark.parametrize("name", ["mean_var", "mean-var"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_variance_has_the_range_of_its_own_out(name, dtype):
    x = np.float16([-1000, 1001, 3])
    expected = reduce(x, "var", dtype=dtype)
    for mean_out in (None, np.zeros((), np.float16)):
        mean, var = reduce(x, [name], out=(mean_out, np.zeros((), dtype)))
        assert var == expected
        assert_array_equal(mean, reduce(x, "mean"), strict=True)


def test_each_op_takes_its_own_value():
    masked = {"map": lambda a, keep: (expr.where(keep, a, 0), keep), "after": lambda total, count: total / count}
    assert_close(reduce((A, B > 0), ["sum", "sum"], 1, **masked), WIDE_A.mean(1, where=B > 0))


def test_after_takes_the_items_if_it_requires_them():
    assert_close(reduce(A, "sumsq", 1, after=np.sqrt), np.linalg.norm(WIDE_A, axis=1))
    assert_array_equal(reduce(A, "max", 1, after=lambda peak, factor=2: peak * factor), 2 * A.max(1))
    found = reduce((A, 0.5, B[:, :1]), "max", 1, after=lambda peak, a, half, b: peak * half + b, keepdims=True)
    assert_array_equal(found, A.max(1, keepdims=True) * 0.5 + B[:, :1], strict=True)


def test_write_returns_whole_arrays_and_works_in_place():
    x = A.copy()
    shifted, is_peak = reduce(x, "max", 1, write=lambda x, peak: (x - peak, x == peak), out=(x, None))
    assert shifted is x
    assert_array_equal(x, A - A.max(1, keepdims=True))
    assert_array_equal(is_peak, x == 0, strict=True)


def test_types_of_results():
    half = A.astype(np.float16)
    assert reduce(half, "sum", map=lambda x: x * x).dtype == np.float32
    assert reduce(half, "max", write=lambda x, peak: (x / peak).astype(x)).dtype == np.float16
    assert reduce(A, "max", after=lambda peak: peak * 1000, dtype="int8") == 127
    out = np.zeros(10)[::-2]
    assert_array_equal(reduce(A, "max", 1, after=abs, out=out), abs(A.max(1)))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [0, 1, -1, (0, 2), None])
def test_accumulate(axis, keepdims):
    x = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    expected = x.sum(axis, keepdims=keepdims)
    out = np.array(2 * expected, order="F")
    assert reduce(x, "sum", axis, keepdims=keepdims, accumulate=True, out=out) is out
    assert_array_equal(out, 3 * expected)


def test_a_compiled_object_traces_once_for_any_shape_and_scalar():
    traces = []
    scaled = foldsmith.compile("max", axis=-1, map=lambda factor, a: traces.append(a) or a * factor)
    for x, factor in [(A, 2.0), (A, -0.5), (B[0], 4), (B.T, np.float32(8))]:
        assert_array_equal(scaled(factor, x), (x * factor).max(-1), strict=True)
    assert len(traces) == 1
    assert_array_equal(scaled(B, A, out=np.zeros(5, np.float32)), (A * B).max(1))


def test_a_compiled_object_in_a_cycle_is_freed():
    class Model:
        def __init__(self):
            self.total = foldsmith.compile("sum", map=lambda x: self and x)

    model = weakref.ref(Model())
    gc.collect()
    assert model() is None


def test_a_reducer_of_one_value_has_the_builtin_bits():
    assert_array_equal(reduce(A, Reducer(-0.0, lambda a, b: a + b), 1), reduce(A, "sum", 1), strict=True)
    assert reduce(A, Reducer(np.float64(-0.0), lambda a, b: a + b)).dtype == np.float64


def test_a_plain_integer_state_is_as_wide_as_the_builtin_sum():
    for x in (np.uint8([200, 100]), np.int32([2**31 - 1, 1]), np.ones(300, bool)):
        assert_array_equal(reduce(x, Reducer(0, operator.add)), x.sum(), strict=True)
    assert reduce(np.uint8([200, 100]), Reducer(np.uint8(0), expr.maximum)).dtype == np.uint8


def test_a_number_that_does_not_fit_is_refused_in_each_call():
    x, above = np.uint8([200, 100]), foldsmith.compile("sum", map=lambda a, t: a > 2 * t)
    assert above(x, 75) == 1
    for threshold in (150, -1, np.int64(128)):
        with pytest.raises(TypeError, match=f"{2 * threshold} does not fit u8"):
            above(x, threshold)
    assert above(x.astype(np.int16), 150) == 0


def test_a_tuple_state():
    def later_peak(a, b):
        first = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] > b[1]))
        return expr.where(first, a[0], b[0]), expr.where(first, a[1], b[1])

    x = np.rint(A)
    peak, last = reduce(x, Reducer((-math.inf, -1), later_peak, exact=True), 1, map=lambda x: (x, expr.index()))
    assert_array_equal(peak, x.max(1))
    assert_array_equal(last, 76 - x[:, ::-1].argmax(1))


def test_step_and_finish():
    covariance = Reducer(
        (-0.0, -0.0, -0.0, 0),
        lambda a, b: tuple(m + n for m, n in zip(a, b, strict=True)),
        lambda s: (s[2] - s[0] * s[1] / s[3]) / s[3],
        step=lambda s, pair: (s[0] + pair[0], s[1] + pair[1], s[2] + pair[0] * pair[1], s[3] + 1),
    )
    assert_close(reduce((A, B), covariance), np.cov(A.ravel(), B.ravel(), bias=True)[0, 1])


@pytest.mark.parametrize("bins", [1, 5, 64])
def test_a_list_state_gives_a_last_axis(bins):
    histogram = Reducer(
        [0] * bins,
        lambda a, b: [m + n for m, n in zip(a, b, strict=True)],
        step=lambda counts, x: [count + (x == i) for i, count in enumerate(counts)],
        exact=True,
    )
    x = np.random.default_rng(1).integers(0, bins, (3, 500), np.int32)
    assert_array_equal(reduce(x, histogram, 1), [np.bincount(row, minlength=bins) for row in x])


def nested(x):
    for _ in range(10_000):
        x = x + 1
    return x


@pytest.mark.parametrize(
    ("keywords", "error", "cause"),
    [
        ({"map": lambda x: x if x > 0 else 1}, TypeError, "cannot decide if.*where"),
        ({"map": lambda x: x > 0 and x < 1}, TypeError, "and.*&"),
        ({"map": math.exp}, TypeError, "Python number.*foldsmith.expr"),
        ({"map": lambda x: x * B}, TypeError, "ndarray.*as an item"),
        ({"map": lambda x: B * x}, TypeError, "ndarray.*as an item"),
        ({"map": lambda x: torch.ones(77) * x}, TypeError, "Tensor.*as an item"),
        ({"map": np.tan}, TypeError, "no function tan.*abs.*isnan"),
        ({"map": lambda x: x.exp()}, AttributeError, "no attribute 'exp'.*foldsmith.expr has.* exp,"),
        ({"map": lambda x: x // 2}, TypeError, "no function floor_divide.* floor,"),
        ({"map": np.sum}, TypeError, "numpy.sum"),
        ({"map": lambda x: None}, TypeError, "NoneType"),
        ({"map": lambda x: (x, x)}, TypeError, "list of as many ops"),
        ({"map": lambda x: x & 1}, TypeError, "f32"),
        ({"map": lambda x: x + 2**64}, ValueError, "64 bits"),
        ({"map": nested}, ValueError, "the map.* 10003 deep, and the limit is 512"),
        ({"map": 3}, TypeError, "map must be a function"),
        ({"op": []}, TypeError, "op must be"),
        ({"op": ["sum", "median"]}, ValueError, "median"),
        ({"op": ["min", "max"], "out": np.zeros((), np.float32)}, TypeError, "2 array"),
        ({"op": Reducer((), lambda a, b: a)}, ValueError, "empty"),
        ({"op": Reducer([0] * 1000, lambda a, b: a)}, ValueError, "256"),
        ({"op": Reducer(1.0, operator.add)}, ValueError, "init must be the state of no elements"),
        ({"op": Reducer(0.0, operator.mul)}, ValueError, "init must be the state of no elements"),
        ({"op": Reducer(0, max)}, TypeError, "maximum"),
        ({"op": Reducer(0, lambda a, b: (a, b))}, ValueError, "join gives 2"),
        ({"x": (A, B)}, TypeError, "no map"),
        ({"x": (1, 2)}, TypeError, "array"),
        ({"x": (A, B.T), "map": squared_error}, ValueError, "broadcast"),
        ({"x": (A,) * 9, "map": lambda *items: sum(items)}, ValueError, "8"),
        ({"after": lambda total, x: total + x}, ValueError, "outside a reduction"),
        ({"after": abs, "out": np.zeros((), np.int8)}, TypeError, "out holds i8"),
        ({"write": lambda x, total: [x]}, TypeError, "list"),
        ({"accumulate": True}, TypeError, "out"),
        ({"accumulate": True, "out": np.zeros(3, np.float32)}, ValueError, "shape"),
        ({"write": lambda x, total: x, "out": A[::-1]}, ValueError, "overlaps"),
    ],
)
def test_mistakes_are_named(keywords, error, cause):
    with pytest.raises(error, match=cause):
        reduce(**{"x": A, "op": "sum", **keywords})
