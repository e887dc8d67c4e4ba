"""The gradients of `foldsmith.torch` at special values and at the ends of each type's range."""

import itertools
import math
import warnings
from fractions import Fraction

import pytest
import torch
from torch.nn import functional

import foldsmith.torch as ft

INF, NAN = math.inf, math.nan
TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 2e-5, torch.float64: 1e-12}


def gradient(function, x, grad=None):
    x = torch.as_tensor(x).clone().requires_grad_()
    y = function(x)
    return torch.autograd.grad(y, x, torch.ones_like(y) if grad is None else grad.to(y.dtype))[0]


def assert_equal(found, expected):
    torch.testing.assert_close(found, torch.as_tensor(expected, dtype=found.dtype), rtol=0, atol=0, equal_nan=True)


def assert_rounds_to(found, exact):
    """Each element is right to within the rounding errors of the largest."""
    types = torch.finfo(found.dtype)
    allowed = TOLERANCES[found.dtype] * exact.abs().max().item() + 2 * types.smallest_normal * types.eps
    assert allowed < INF
    torch.testing.assert_close(found.double(), exact, rtol=0, atol=allowed)


def exact_product(values):
    finite = math.prod(Fraction(each) for each in values if math.isfinite(each))
    if special := [each for each in values if not math.isfinite(each)]:
        return math.prod(special) * ((finite > 0) - (finite < 0))
    return float(finite)


def test_the_gradient_of_prod_is_the_product_of_the_others():
    x = torch.tensor(list(itertools.product([0, -2, 1e15, 1e30, -1e-30, 1e-44, -INF, NAN], repeat=4)))
    expected = [[exact_product(row[:at] + row[at + 1 :]) for at in range(4)] for row in x.tolist()]
    found = gradient(lambda x: ft.prod(x, 1), x)
    torch.testing.assert_close(found, torch.tensor(expected), rtol=1e-6, atol=3e-45, equal_nan=True)
    assert_equal(gradient(ft.prod, [0, 0, 1e30, 1e30]), [0, 0, 0, 0])
    assert_equal(gradient(ft.prod, [0, 1e15, 1e15, 1e15]), [INF, 0, 0, 0])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_the_gradient_of_a_long_product(dtype):
    x = torch.tensor([8, 0.125] * 1500, dtype=dtype).view(3, 1, 1000)
    assert_equal(gradient(lambda x: ft.prod(x, (0, 2)), x), 1 / x)


def test_an_incoming_gradient_can_bring_a_product_back_into_range():
    x, grad = torch.full((2, 3), 2.0**100), torch.tensor([2.0**-120, 0])
    assert_equal(gradient(lambda x: ft.prod(x, 1), x, grad), [[2.0**80] * 3, [0] * 3])


@pytest.mark.parametrize("spread_and_mean", [ft.var_mean, ft.std_mean])
def test_an_unused_result_adds_nothing(spread_and_mean):
    assert_equal(gradient(lambda x: spread_and_mean(x, 1)[1], [[1.0], [2.0]]), [[1], [1]])
    assert_equal(gradient(lambda x: spread_and_mean(x, 1)[1], [[1, INF], [NAN, 2]]), [[0.5, 0.5]] * 2)


def test_only_the_extremes_get_a_gradient():
    for smallest in (ft.min, ft.amin, lambda x: ft.min(x, 0).values):
        assert_equal(gradient(lambda x, smallest=smallest: smallest(x).sqrt(), [4.0, 0, 1]), [0, INF, 0])
    for extreme in (ft.max, ft.min, ft.amax, ft.amin):
        assert_equal(gradient(extreme, [1, NAN, 3]), [0, 1, 0])
        assert_equal(gradient(extreme, [NAN, NAN, 3]), [0.5, 0.5, 0])


ROW_FUNCTIONS = {
    "sum": lambda lib, x: lib.sum(x),
    "mean": lambda lib, x: lib.mean(x),
    "max": lambda lib, x: lib.max(x),
    "min": lambda lib, x: lib.min(x),
    "max along": lambda lib, x: lib.max(x, 0).values,
    "logsumexp": lambda lib, x: lib.logsumexp(x, 0),
    "var": lambda lib, x: lib.var(x, correction=0),
    "std": lambda lib, x: lib.std(x, correction=0),
    "l1": lambda lib, x: (ft if lib is ft else torch.linalg).vector_norm(x, 1),
    "l2": lambda lib, x: (ft if lib is ft else torch.linalg).vector_norm(x),
    "absmax": lambda lib, x: (ft if lib is ft else torch.linalg).vector_norm(x, INF),
    "softmax": lambda lib, x: lib.softmax(x, 0),
    "log_softmax": lambda lib, x: lib.log_softmax(x, 0),
    "rms_norm": lambda lib, x: (ft if lib is ft else functional).rms_norm(x, x.shape, eps=0.25),
    "layer_norm": lambda lib, x: (ft if lib is ft else functional).layer_norm(x, x.shape, eps=0.25),
}


@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_special_values_give_every_number_that_pytorch_gives(name):
    function, values = ROW_FUNCTIONS[name], [0.0, 2.0, -2.0, INF, -INF, NAN]
    rows = [row for length in range(4) for row in itertools.combinations_with_replacement(values, length)]
    for row, factor in itertools.product(rows, [-3.0, 0.0, INF]):
        if not row and name in ("max", "min", "max along", "absmax"):
            continue
        x = torch.tensor(row)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTorch warns of a variance without degrees of freedom.
            shape = function(torch, x).shape
            grad = torch.arange(1.0, shape.numel() + 1).view(shape) * factor
            expected = gradient(lambda x: function(torch, x), x.double(), grad)
        found = gradient(lambda x: function(ft, x), x, grad).double()
        is_number = ~expected.isnan()
        assert torch.allclose(found[is_number], expected[is_number], atol=1e-5), (row, factor, found, expected)


# For each function: its power of the input's scale, and the function. Scaling by a power of two is exact, so PyTorch's
# float64 results for ordinary values give the reference for all others.
HOMOGENEOUS = {
    "var": (2, lambda lib, x: lib.var(x)),
    "std": (1, lambda lib, x: lib.std(x)),
    "std and mean": (1, lambda lib, x: torch.stack(lib.std_mean(x, correction=0))),
    "l2": (1, ROW_FUNCTIONS["l2"]),
    "rms_norm": (0, lambda lib, x: (ft if lib is ft else functional).rms_norm(x, x.shape, eps=0.0)),
    "layer_norm": (0, lambda lib, x: (ft if lib is ft else functional).layer_norm(x, x.shape, eps=0.0)),
}
# Their means stay exact among the subnormals, since the backward pass gets the mean as rounded to its type.
ROWS = [[0.25, 0.5, 1.5], [0.5, 1] * 2048, [-1.75, 1.75, 1.75, 1.5]]
# Subnormal values, squares that underflow, sums of squares and squares that overflow, and differences that overflow.
EXPONENTS = {
    torch.float16: [-20, -10, 10, 15],
    torch.bfloat16: [-130, -83, 61, 65, 127],
    torch.float32: [-145, -83, 61, 65, 127],
    torch.float64: [-1070, -600, 509, 600, 1023],
}


def scaled(x, exponent):
    return x * 2.0 ** (exponent // 2) * 2.0 ** (exponent - exponent // 2)


@pytest.mark.parametrize("row", [[1e19, 2e19, 4e19], [1e-25, 2e-25, 4e-25]])
def test_std_where_the_variance_is_out_of_range(row):
    x = torch.tensor(row)
    assert_rounds_to(ft.std(x), torch.std(x.double()))
    assert_rounds_to(gradient(ft.std, x), gradient(torch.std, x.double()))


@pytest.mark.parametrize("dtype", EXPONENTS)
@pytest.mark.parametrize("name", HOMOGENEOUS)
def test_results_and_gradients_are_right_over_the_whole_range(name, dtype):
    power, function = HOMOGENEOUS[name]
    for row, exponent in itertools.product(ROWS, EXPONENTS[dtype]):
        ordinary = torch.tensor(row, dtype=torch.float64)
        x, y = scaled(ordinary, exponent).to(dtype), function(torch, ordinary)
        grad = torch.arange(y.numel(), dtype=torch.float64).view(y.shape) % 3 - 0.25
        exact_y = scaled(y, power * exponent)
        exact_grad = scaled(gradient(lambda x: function(torch, x), ordinary, grad), (power - 1) * exponent)
        if exact_y.to(dtype).isfinite().all():
            assert_rounds_to(function(ft, x), exact_y)
        if exact_grad.to(dtype).isfinite().all():
            assert_rounds_to(gradient(lambda x: function(ft, x), x, grad), exact_grad)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_the_gradient_of_a_weight_over_the_whole_range(name, dtype):
    for row, exponent in itertools.product(ROWS, EXPONENTS[dtype]):
        ordinary = torch.tensor([row], dtype=torch.float64)
        x, weight = scaled(ordinary, exponent).to(dtype), torch.ones(len(row), dtype=dtype)
        found = gradient(lambda weight, x=x: getattr(ft, name)(x, weight.shape, weight, eps=0.0), weight)
        assert_rounds_to(found, getattr(functional, name)(ordinary, weight.shape, eps=0.0)[0])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_norms_of_huge_rows_with_an_epsilon_that_is_too_small_to_matter(name, dtype):
    for row, exponent in itertools.product(ROWS, EXPONENTS[dtype][2:]):
        ordinary, weight = torch.tensor([row], dtype=torch.float64), torch.ones(len(row), dtype=torch.float64)
        # So large that the input's gradient is not subnormal.
        grad = (torch.arange(len(row)).view(1, -1) % 3 - 0.25) * 2.0**20
        results = []
        for lib, inputs, eps in [
            (ft, [scaled(ordinary, exponent).to(dtype), weight.to(dtype)], 1e-5),
            (functional, [ordinary, weight], 0.0),
        ]:
            x, w = (each.clone().requires_grad_() for each in inputs)
            y = getattr(lib, name)(x, w.shape, w, eps=eps)
            results.append([y.detach(), *torch.autograd.grad(y, [x, w], grad.to(y.dtype))])
        for found, exact, power in zip(*results, [0, -1, 0], strict=True):
            assert_rounds_to(found, scaled(exact, power * exponent))


def test_the_second_derivative_of_a_norm_without_epsilon():
    x = torch.tensor([[25, 50, 100, -75]], dtype=torch.float64, requires_grad=True)
    for norm in (ft.rms_norm, ft.layer_norm):
        assert torch.autograd.gradgradcheck(lambda x, norm=norm: norm(x, [4], x[0], eps=0.0), [x])


@pytest.mark.parametrize("name", HOMOGENEOUS)
def test_second_derivatives_where_squares_leave_the_range(name):
    power, function = HOMOGENEOUS[name]

    def second(lib, x, direction):
        def first(x):
            y = function(lib, x)
            return torch.autograd.grad(y, x, torch.arange(1.0, y.numel() + 1).view(y.shape), create_graph=True)[0]

        return gradient(first, x, direction)

    ordinary = torch.tensor([0.25, 0.5, 1, -0.75], dtype=torch.float64)
    for exponent in (-76, 66):
        # A norm's second derivatives are out of range here, unless the direction makes up for it.
        size = exponent if power == 0 else 0
        exact = scaled(second(torch, ordinary, ordinary.roll(1)), (power - 2) * exponent + size)
        assert_rounds_to(second(ft, scaled(ordinary, exponent).float(), scaled(ordinary.roll(1), size)), exact)


@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_second_derivatives_of_huge_rows_with_an_epsilon(name):
    def second(lib, x):
        def first(x):
            y = getattr(lib, name)(x, [4], eps=1e-5)
            return torch.autograd.grad(y, x, torch.arange(4.0), create_graph=True)[0]

        return gradient(first, x, x.roll(1))

    x = torch.tensor([1e20, 2e20, 4e20, -3e20])
    assert_rounds_to(second(ft, x), second(functional, x.double()))


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)])
def test_gradients_without_elements(shape):
    x, weight = torch.ones(shape), torch.ones(shape[1])
    for function in (ft.sum, ft.mean, ft.prod, ft.logsumexp, ft.var, ft.std, ft.vector_norm, ft.softmax):
        assert gradient(lambda x, function=function: function(x, dim=1), x).shape == shape
    for norm in (ft.rms_norm, ft.layer_norm):
        assert gradient(lambda x, norm=norm: norm(x, weight.shape, weight), x).shape == shape
        assert_equal(gradient(lambda weight, norm=norm: norm(x, weight.shape, weight), weight), weight * 0)
