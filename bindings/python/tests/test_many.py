import math

import numpy as np
import pytest
import torch

import foldsmith
import foldsmith.torch as ft
from foldsmith import reduce, reduce_many

SHAPES = [(576,), (70, 1001), (), (3, 0), (2, 3, 4, 5)]
ORDERS = [2, 1, math.inf, 3, 0.5, 0, -math.inf]


def arrays(dtype="float32", shapes=SHAPES):
    rng = np.random.default_rng(1)
    return [np.asarray(rng.standard_normal(shape) * 9).astype(dtype) for shape in shapes]


def parameters(*dtypes):
    shapes = [shape for shape in SHAPES if 0 not in shape]
    made = []
    for at, values in enumerate(arrays(shapes=shapes)):
        gradient = (torch.from_numpy(values) / 9).to(dtypes[at % len(dtypes)])
        made.append(torch.nn.Parameter(torch.zeros_like(gradient)))
        made[-1].grad = gradient
    return made


def assert_close(found, expected):
    # PyTorch's own sums are some tens of ulps off in f64.
    limits = torch.finfo(expected.dtype)
    torch.testing.assert_close(found, expected, atol=limits.tiny * limits.eps, rtol=max(8 * limits.eps, 1e-13))


def assert_as_each_alone(given, op, **options):
    found, expected = reduce_many(given, op, **options), np.array([reduce(x, op, **options) for x in given])
    found = np.stack(found, axis=-1) if isinstance(found, tuple) else found
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize("target", [None, "gpu-interpreter"])
@pytest.mark.parametrize(("op", "dtype"), [("l2", "float32"), ("mean_var", "float16"), ("sum", "int8")])
def test_each_array_has_its_own_bits(op, dtype, target):
    assert_as_each_alone(arrays(dtype), op, target=target)


def test_types_and_layouts_mix():
    x = arrays()[1]
    mixed = [x.T, x.astype("float16"), x[::2, ::-3], x.astype("int16"), x, np.broadcast_to(x[0], (3, 1001))]
    assert_as_each_alone(mixed, "sum", dtype="float32")
    assert_as_each_alone(mixed, "argmax")
    with pytest.raises(TypeError, match="f32 and of f16 have results of different types"):
        reduce_many(mixed, "sum")
    with pytest.raises(ValueError, match="tensor 2 is empty"):
        reduce_many([x, mixed[1], x[:0]], "argmax")


def test_traced_functions():
    assert_as_each_alone(arrays(), "sum", map=lambda x: abs(x) ** 3, after=lambda s: s ** (1 / 3))
    assert_as_each_alone(arrays(), ["min", "max"], after=lambda low, high: [low, high - low])


def test_an_empty_list_a_generator_and_a_mistake():
    assert reduce_many([], "l2").shape == (0,)
    found = reduce_many((torch.ones(n) for n in range(3)), "sum")
    assert torch.equal(found, torch.tensor([0.0, 1.0, 2.0]))
    with pytest.raises(TypeError, match="got str"):
        reduce_many([np.ones(2), "three"], "sum")


@pytest.mark.parametrize("target", [None, "gpu-interpreter"])
def test_new_lengths_compile_nothing(target):
    reduce_many(arrays(shapes=[(5,)]), "l2", target=target)
    before = foldsmith.cache_stats()
    reduce_many(arrays(), "l2", target=target)
    assert [foldsmith.cache_stats()[key] for key in ("misses", "compiles")] == [before["misses"], before["compiles"]]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("dtypes", [(torch.float32,), (torch.bfloat16,), (torch.float16, torch.float64)])
def test_clipping_is_close_to_pytorchs_in_f64(order, dtypes):
    ours, theirs = parameters(*dtypes), parameters(*dtypes)
    result_type = torch.nn.utils.get_total_norm([p.grad for p in theirs], order).dtype
    exact = torch.nn.utils.get_total_norm([p.grad.double() for p in theirs], order)
    before = ft.get_total_norm([p.grad for p in ours], order)
    total = ft.clip_grad_norm_(ours, float(exact) / 3, order)
    assert torch.equal(before, total)
    assert_close(total, exact.to(result_type))
    for own, other in zip(ours, theirs, strict=True):
        expected = other.grad.double() * (exact / 3 / (exact + 1e-6))
        assert_close(own.grad, expected.to(own.dtype))


@pytest.mark.parametrize("foreach", [None, False])
def test_clipping_has_the_bits_of_the_manuals_formula(foreach):
    given = parameters(torch.bfloat16, torch.float32)
    gradients = [p.grad.clone() for p in given]
    total = reduce(np.array([reduce(g, "l2", dtype="float32").item() for g in gradients], "float32"), "l2")
    coefficient = torch.tensor(np.float32(0.7) / (total + np.float32(1e-6)))
    assert ft.clip_grad_norm_(given, 0.7, foreach=foreach).item() == total
    for parameter, g in zip(given, gradients, strict=True):
        assert torch.equal(parameter.grad, (g.double() * coefficient.to(g.dtype).double()).to(g.dtype))


@pytest.mark.parametrize("norm", [1e5, 4e6, 4e7])
def test_a_coefficient_too_small_for_f16_still_scales_f16_gradients(norm):
    wide, half = (torch.nn.Parameter(torch.zeros(1, dtype=dtype)) for dtype in (torch.float32, torch.float16))
    wide.grad, half.grad = torch.tensor([norm]), torch.tensor([1e4], dtype=torch.float16)
    total = ft.clip_grad_norm_([wide, half], 1)
    assert half.grad.item() == pytest.approx(1e4 / total.item(), rel=1e-3)


def test_pytorchs_arguments():
    one, idle = torch.nn.Parameter(torch.zeros(2)), torch.nn.Parameter(torch.zeros(2))
    one.grad = torch.tensor([3.0, -4.0])
    assert ft.clip_grad_norm_(one, 10) == 5 and ft.clip_grad_norm_(iter([idle, one]), 10, "inf") == 4
    assert one.grad.tolist() == [3, -4] and idle.grad is None
    assert ft.clip_grad_norm_(idle, 1) == 0 and ft.get_total_norm([]) == 0 and ft.get_total_norm(one) == 0
    assert ft.get_total_norm(one.grad.half(), dtype=torch.float64).dtype == torch.float64
    with pytest.warns(UserWarning, match="yields none") as caught:
        ft.clip_grad_norm_((p for p in []), 1)
    assert caught[0].filename == __file__
    with pytest.raises(TypeError, match="holds every"):
        ft.get_total_norm(one.grad, dtype=torch.float16)
    for other in (None, np.ones(2, "float32")):
        with pytest.raises(TypeError, match="only Tensors"):
            ft.get_total_norm([one.grad, other])
    with pytest.raises(TypeError, match="int64"):
        ft.get_total_norm([one.grad, torch.ones(2, dtype=torch.int64)])


def test_a_norm_that_is_not_finite():
    parameter = torch.nn.Parameter(torch.zeros(2))
    parameter.grad = torch.tensor([1.0, math.nan])
    with pytest.raises(RuntimeError, match="non-finite"):
        ft.clip_grad_norm_(parameter, 1, error_if_nonfinite=True)
    assert parameter.grad[0] == 1
    assert ft.clip_grad_norm_(parameter, 1).isnan() and parameter.grad.isnan().all()


def test_clipping_within_a_compiled_step():
    parameter = torch.nn.Parameter(torch.zeros(2))
    parameter.grad = torch.tensor([3.0, 4.0])
    assert torch.compile(lambda: 2 * ft.clip_grad_norm_(parameter, 1.0), backend="eager")() == 10
    torch.testing.assert_close(parameter.grad, torch.tensor([0.6, 0.8]))
