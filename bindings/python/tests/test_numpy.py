import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from foldsmith import reduce, targets

FLOATS = ["float16", "float32", "float64"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "longlong", "bool"]
PLAIN = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "min": np.min,
    "max": np.max,
    "absmax": lambda x, axis: abs(x).max(axis),
    "argmin": np.argmin,
    "argmax": np.argmax,
    "l1": lambda x, axis: abs(x).sum(axis),
    "l2": lambda x, axis: np.sqrt((x * x).sum(axis)),
    "sumsq": lambda x, axis: (x * x).sum(axis),
    "logsumexp": lambda x, axis: np.log(np.exp(x).sum(axis)),
    "var": np.var,
    "std": np.std,
    "any": np.any,
    "all": np.all,
}


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
@pytest.mark.parametrize("op", PLAIN)
def test_values(op, dtype):
    x = np.random.default_rng(0).integers(0 if dtype[0] in "ub" else -2, 3, (3, 5, 7)).astype(dtype)
    for axis in (None, 0, 1, -1):
        expected = PLAIN[op](x.astype(np.float64), axis)
        assert_allclose(reduce(x, op, axis), expected, rtol=1e-3 if dtype == "float16" else 1e-5)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy warns of rows without numbers.
@pytest.mark.parametrize("dtype", [*FLOATS, "int16"])
@pytest.mark.parametrize("op", ["nansum", "nanmean", "nanmin", "nanmax", "nanvar", "nanstd"])
def test_nans_are_skipped_as_numpy_skips_them(op, dtype):
    x = (10 * noise(6, 700)).astype(dtype)
    if dtype in FLOATS:
        x[x > 8] = x[0] = x[1, 1:] = x[2, :600] = np.nan
    for axis, correction in [(None, 0), (0, 0), (1, 0), (1, 1)]:
        keywords = {"ddof": correction} if op in ("nanvar", "nanstd") else {}
        found, expected = reduce(x, op, axis, correction=correction), getattr(np, op)(x.astype(float), axis, **keywords)
        assert found.dtype == getattr(np, op)(x, axis).dtype
        assert_allclose(found, expected, rtol=1e-3 if dtype == "float16" else 1e-5, atol=1e-3)
        fused = reduce(x, op, axis, correction=correction, dtype=found.dtype, map=lambda x: x)
        assert_array_equal(fused, found, strict=True)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("op", ["and", "or", "xor"])
def test_bitwise(op, dtype):
    x = np.random.default_rng(0).integers(0, 100, (3, 50)).astype(dtype)
    assert_array_equal(reduce(x, f"bit{op}", 0), getattr(np, f"bitwise_{op}").reduce(x, 0), strict=True)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
@pytest.mark.parametrize("op", ["sum", "mean", "max", "argmax", "any"])
def test_results_have_numpys_class_shape_and_type(op, dtype):
    x = np.ones((2, 3), dtype)
    for keywords in ({}, {"axis": 1}, {"keepdims": True}, {"axis": 0, "keepdims": True}):
        found, expected = reduce(x, op, **keywords), getattr(np, op)(x, **keywords)
        assert isinstance(found, np.ndarray if expected.ndim else np.generic)
        assert_array_equal(found, expected, strict=True)


def test_mean_var_is_a_pair():
    x = noise(4, 100)
    mean, var = reduce(x, "mean_var", 1, correction=1)
    assert_allclose(mean, x.mean(1, np.float64), atol=1e-6)
    assert_allclose(var, x.var(1, np.float64, ddof=1), rtol=1e-5)
    assert reduce(np.float32([1, 3]), "mean_var") == (2, 1)


def unaligned(x):
    shifted = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    shifted[...] = x
    assert not shifted.flags.aligned
    return shifted


def packed_field(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


VIEWS = {
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, :, ::-1],
    "stepped": lambda x: x[1:, ::3, 5::-2],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 9, axis=1),
    "new axis": lambda x: x[:, None, 0],
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": unaligned,
    "packed field": packed_field,
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("op", ["sum", "var", "argmax"])
def test_layout_threads_and_target_leave_the_bits_alone(op, view):
    x = VIEWS[view](noise(6, 40, 700))
    for axis in (None, 0, 2, (0, 2), (1, 2), ()):
        expected = reduce(x.copy("C"), op, axis, threads=1).tobytes()
        for target in targets():
            assert reduce(x, op, axis, threads=3, target=target).tobytes() == expected


def test_memory_order_adds_a_transpose_as_it_lies():
    x = noise(300, 700)
    assert reduce(x.T, "sum", order="memory") == reduce(x, "sum")


def test_arrays_without_axes_or_elements():
    assert reduce(np.array(-3.0), "sumsq") == 9
    assert reduce(np.float32(-3), "l1") == 3
    assert_array_equal(reduce(np.ones((2, 0)), "sum", 1), [0.0, 0.0], strict=True)
    assert reduce(np.ones((2, 0)), "sum", 0).shape == (0,)


def test_bfloat16():
    x = np.ones((1024, 2), ml_dtypes.bfloat16)
    assert_array_equal(reduce(x, "sum", 0), np.full(2, 1024, ml_dtypes.bfloat16), strict=True)
    total = reduce(x, "sum")
    assert (type(total), total) == (ml_dtypes.bfloat16, 2048)


def test_mapped_file(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(10))
    assert reduce(np.load(tmp_path / "x.npy", mmap_mode="r"), "sum") == 45


@pytest.mark.parametrize("view", sorted(VIEWS.keys() - {"packed field"}))
def test_input_is_not_copied(view):
    x = VIEWS[view](noise(6, 400, 700))
    tracemalloc.start()
    reduce(x, "sum")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4096 < x.nbytes


def test_result_owns_its_memory():
    result = reduce(noise(3, 4), "sum", 0)
    assert result.flags.owndata and result.flags.writeable and result.flags.c_contiguous


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.ones(3, np.dtype("f4").newbyteorder()), "byte order"),
        (np.ma.array([1, 2], mask=[0, 1]), "mask"),
        (np.ones(3, np.complex64), "complex64"),
        (np.ones(3, object), "object"),
        (np.ones(3, "m8[s]"), "timedelta64"),
        (np.array(["a"], "T"), "StringDType"),
        (np.ones(3, ml_dtypes.float8_e5m2fnuz), "float8_e5m2fnuz"),
        (np.ones(3, ml_dtypes.int4), "int4"),
        ([1, 2], "got list"),
        (None, "got NoneType"),
    ],
)
def test_unsupported_inputs(x, cause):
    with pytest.raises(TypeError, match=cause):
        reduce(x, "sum")


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [0, -1, (1, 2), ()])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (0, 3, 1, 2), (2, 0, 3, 1)])
def test_a_result_has_its_axes_in_the_order_of_the_inputs(order, axis, keepdims):
    x = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5).transpose(order)[::-1]
    (mean, var), expected = reduce(x, "mean_var", axis, keepdims=keepdims), x.mean(axis, keepdims=keepdims)
    assert np.array_equal(mean, expected) and np.array_equal(var, reduce(x.copy(), "var", axis, keepdims=keepdims))
    assert mean.squeeze().strides == var.squeeze().strides == expected.squeeze().strides
