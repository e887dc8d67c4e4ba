"""`foldsmith.torch` against PyTorch's own functions."""

import contextlib
import functools
import math
import warnings

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

import foldsmith
import foldsmith.torch as ft

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.bool, torch.uint8, torch.int32]
OURS_AND_THEIRS = {"vector_norm": torch.linalg, "rms_norm": functional, "layer_norm": functional}


def random(*shape, dtype=torch.float32, seed=0):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return values.to(dtype) if dtype.is_floating_point else (3 * values).long().clamp(min=0).to(dtype)


def both(name):
    return getattr(ft, name), getattr(OURS_AND_THEIRS.get(name, torch), name)


def assert_as_pytorch(name, *arguments, **keywords):
    found, expected = (function(*arguments, **keywords) for function in both(name))
    assert type(found) is type(expected)
    # PyTorch rounds some intermediates to halves.
    halves = {torch.float16: 1e-2, torch.bfloat16: 5e-2}
    tolerance = halves.get((found[0] if isinstance(found, tuple) else found).dtype)
    torch.testing.assert_close(found, expected, equal_nan=True, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", ["sum", "amax", "amin", "any", "all", "mean", "var", "std", "var_mean", "std_mean"])
def test_reductions_over_any_dims(name):
    takes_integers = name in ("sum", "amax", "amin", "any", "all")
    for dtype in FLOATS + INTEGERS * takes_integers:
        x = random(5, 3, 4, dtype=dtype).permute(1, 2, 0)
        assert_as_pytorch(name, x)
        for dim, keepdim in [(-1, False), (0, True), ((2, 0), False), ([1, -1], True), ((), False), ((), True)]:
            assert_as_pytorch(name, x, dim=dim, keepdim=keepdim)


@pytest.mark.parametrize("name", ["prod", "logsumexp", "argmax", "argmin", "max", "min"])
def test_reductions_over_one_dim(name):
    for dtype in FLOATS + INTEGERS[name.startswith("arg") :]:
        x = random(5, 3, 4, dtype=dtype).permute(1, 2, 0)
        assert_as_pytorch(name, x, -1)
        assert_as_pytorch(name, x, 1, True)
        if name != "logsumexp":
            assert_as_pytorch(name, x[0, :2])


@pytest.mark.parametrize("dtype", FLOATS)
def test_norms_and_softmax(dtype):
    x, weight, bias = random(3, 4, 5, dtype=dtype), random(4, 5, dtype=dtype, seed=1), random(4, 5, dtype=dtype, seed=2)
    for ord in (1, 2, math.inf):
        assert_as_pytorch("vector_norm", x, ord, (0, 2), True)
    assert_as_pytorch("vector_norm", x, dtype=torch.float64)
    for name in ("softmax", "log_softmax"):
        assert_as_pytorch(name, x, 1)
        assert_as_pytorch(name, x, dim=-1, dtype=torch.float32)
    assert_as_pytorch("rms_norm", x, (4, 5), weight, 0.1)
    assert_as_pytorch("layer_norm", x, [4, 5], weight, bias, 0.1)
    # So small that the default epsilon matters.
    assert_as_pytorch("rms_norm", x * (1e-8 if dtype == torch.float64 else 3e-4), [5])
    assert_as_pytorch("layer_norm", x * 3e-3, x.shape[-1:], bias=bias[0])


def test_elements_are_converted_before_they_are_reduced():
    assert ft.sum(torch.tensor([2049.0, -2048.0]), dtype=torch.float16).item() == 0
    for source in (torch.tensor([1.5, 2.5, -1.75]), torch.tensor([100, 100, 3], dtype=torch.int8)):
        for dtype in [*FLOATS, torch.bool, torch.int8, torch.int64]:
            assert_as_pytorch("sum", source, dtype=dtype)
            assert_as_pytorch("prod", source, dtype=dtype)
        assert_as_pytorch("mean", source, dtype=torch.float32)


def test_reductions_that_skip_nan():
    x = torch.tensor([[1.5, math.nan, 2.5], [math.nan] * 3])
    for name in ("nansum", "nanmean"):
        assert_as_pytorch(name, x.bfloat16())
        assert_as_pytorch(name, x, 1, True, dtype=torch.float64)
    assert_as_pytorch("nansum", torch.tensor([200, 100], dtype=torch.uint8))
    assert ft.nansum(x, 1, dtype=torch.int32).tolist() == [3, 0]


def test_each_way_to_give_a_correction():
    x = random(3, 4)
    for arguments, keywords in [((False,), {}), ((1, False, True), {}), ((), {"correction": 2.5}), ((0,), {})]:
        assert_as_pytorch("var", x, *arguments, **keywords)
    assert_as_pytorch("std", torch.tensor([-1000, 1000], dtype=torch.float16), unbiased=False)


def test_tensors_without_dims_or_elements():
    for name in ("sum", "mean", "prod", "logsumexp", "amax", "argmin", "max", "any", "softmax"):
        assert_as_pytorch(name, torch.tensor(2.0), -1)
        assert_as_pytorch(name, torch.empty(0, 3), 1)
    for name in ("sum", "mean", "prod", "logsumexp", "all", "log_softmax"):
        assert_as_pytorch(name, torch.empty(0, 3), 0)
    x, weight = torch.empty(0, 3, requires_grad=True), torch.ones(3, requires_grad=True)
    ft.sum(ft.mean(ft.layer_norm(x, [3], weight), 0)).backward()
    assert x.grad.shape == (0, 3) and weight.grad.tolist() == [0, 0, 0]


def test_autocast_widens_what_it_widens_for_pytorch():
    with torch.autocast("cpu", torch.bfloat16):
        for name in ("sum", "prod", "softmax"):
            assert_as_pytorch(name, random(3, 4, dtype=torch.bfloat16), 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ft.sum(x.numpy()), TypeError, "must be a Tensor"),
        (lambda x: ft.sum(x, 2), IndexError, "dim 2 is out of range"),
        (lambda x: ft.sum(x, (1, -1)), ValueError, "dim 1 is repeated"),
        (lambda x: ft.sum(x, 1.0), TypeError, "dim must be an int"),
        (lambda x: ft.max(x, x), TypeError, "dim must be an int"),
        (lambda x: ft.softmax(x, None), TypeError, "dim must be an int"),
        (lambda x: ft.sum(x, dtype="float32"), TypeError, "must be a torch.dtype"),
        (lambda x: ft.rms_norm(x, [3], x[0].to("meta")), ValueError, "is on meta"),
        (lambda x: ft.sum(x.cfloat()), TypeError, "complex64"),
        (lambda x: ft.mean(x.int()), TypeError, "mean works in .* got torch.int32"),
        (lambda x: ft.var(x, 0, True, correction=1), TypeError, "not both"),
        (lambda x: ft.amax(x[:0], 0), IndexError, "no elements"),
        (lambda x: ft.vector_norm(x, 3), ValueError, "ord must be"),
        (lambda x: ft.rms_norm(x, [2]), ValueError, "normalized_shape"),
        (lambda x: ft.rms_norm(x, 3), TypeError, "normalized_shape"),
        (lambda x: ft.layer_norm(x, [3], x), ValueError, "weight has shape"),
        (lambda x: ft.layer_norm(x, [3], None, x), ValueError, "bias has shape"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, 3))


DIFFERENTIABLE = {
    "sum": lambda f, x, w, b: f(x, (0, 2)),
    "mean": lambda f, x, w, b: f(x, 1, True),
    "nansum": lambda f, x, w, b: f(x.masked_fill(x < -1, math.nan), 1),
    "nanmean": lambda f, x, w, b: f(x.masked_fill(x < -1, math.nan), (0, 2)),
    "prod": lambda f, x, w, b: f(x, 1),
    "logsumexp": lambda f, x, w, b: f(x, (0, -1)),
    "amax": lambda f, x, w, b: f(x, 1),
    "amin": lambda f, x, w, b: f(x),
    "max": lambda f, x, w, b: f(x, 1).values,
    "var": lambda f, x, w, b: f(x, (0, 2)),
    "std_mean": lambda f, x, w, b: torch.cat(f(x, -1, correction=0)),
    "vector_norm": lambda f, x, w, b: torch.cat([f(x, ord, 2) for ord in (1, 2, math.inf)]),
    "softmax": lambda f, x, w, b: f(x, 1),
    "log_softmax": lambda f, x, w, b: f(x, -1),
    "rms_norm": lambda f, x, w, b: torch.cat([f(x, w.shape, w, 1e-3), f(x, x.shape)]),
    "layer_norm": lambda f, x, w, b: torch.cat([f(x, w.shape, w, b), f(x, x.shape[1:])]),
}


def leaves(shape, dtype):
    shapes = (shape, shape[-1:], shape[-1:])
    return [random(*shape, dtype=dtype, seed=seed).requires_grad_() for seed, shape in enumerate(shapes)]


def with_gradients(function, inputs):
    output = function(*inputs)
    grad = random(*output.shape, dtype=torch.bfloat16, seed=9).to(output.dtype)
    return [output.detach(), *torch.autograd.grad(output, inputs, grad, materialize_grads=True)]


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_and_second_derivatives(name):
    function, inputs = functools.partial(DIFFERENTIABLE[name], getattr(ft, name)), leaves((2, 3, 4), torch.float64)
    assert torch.autograd.gradcheck(function, inputs)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_of_halves(name):
    ours, theirs = (functools.partial(DIFFERENTIABLE[name], function) for function in both(name))
    inputs = leaves((2, 3, 40), torch.bfloat16)
    exact = with_gradients(theirs, [each.detach().double().requires_grad_() for each in inputs])
    torch.testing.assert_close(with_gradients(ours, inputs), [each.bfloat16() for each in exact], rtol=2e-2, atol=2e-2)


def test_gradients_at_zeros_and_ties():
    x = torch.tensor([[0, 0, 0], [2, 0, 2], [0, -3, 0], [4, 4, 4]], dtype=torch.float64, requires_grad=True)
    for name in ("prod", "amax", "amin", "std", "vector_norm"):
        found, expected = (with_gradients(functools.partial(function, dim=1), [x]) for function in both(name))
        torch.testing.assert_close(found, expected)
    assert torch.autograd.gradgradcheck(lambda x: ft.prod(x, 1), [x])


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_have_the_same_bits_on_any_threads(name):
    function, inputs = functools.partial(DIFFERENTIABLE[name], getattr(ft, name)), leaves((3, 7, 5001), torch.float32)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(with_gradients(function, inputs))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_every_way_in_gives_the_bits_of_foldsmith():
    class Subclass(torch.Tensor):
        pass

    x, other = random(3, 1000), random(3, 1000, seed=1)
    for function, plain in [
        (lambda x: ft.sum(x, 1), foldsmith.reduce(x, "sum", 1)),
        (lambda x: ft.rms_norm(x, [1000], eps=1e-6), foldsmith.rms_norm(x)),
    ]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It loops over the batch, and says so.
            mapped = torch.vmap(function)(x[None])[0]
        found = [function(x), function(x.clone().requires_grad_()), function(torch._neg_view(-x)), mapped]
        found += [function(x.as_subclass(Subclass)), make_fx(function)(other)(x)]
        assert all(torch.equal(each, plain) for each in found)
        assert type(found[-2]) is Subclass
        assert function(x.to("meta")).shape == plain.shape


def test_an_operator_of_the_dispatcher_records_its_gradient_and_is_seen_by_modes():
    seen = []

    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments, keywords):
            seen.append(function.name())
            return function(*arguments, **keywords)

    x = random(3, 1000).requires_grad_()
    for context in (contextlib.nullcontext(), Watcher()):
        with context:
            y = torch.ops.foldsmith.sum(x, [1], False, x.dtype)
        assert torch.equal(torch.autograd.grad(y, x, torch.ones(3))[0], torch.ones_like(x))
    with torch.inference_mode():
        assert torch.equal(torch.ops.foldsmith.sum(x.clone(), [1], False, x.dtype), y)
    assert seen == ["foldsmith::sum"]


def test_the_plain_functions_check_their_tensors_again_after_a_kernel_has_failed():
    with pytest.raises(IndexError):
        ft.amax(torch.ones(0), 0)
    with pytest.raises(ValueError, match="requires grad"):
        foldsmith.reduce(torch.ones(3, requires_grad=True), "sum")


def test_a_gradient_of_zeros_without_memory():
    x = random(3, 4).requires_grad_()
    ft.softmax(x, 1).sgn().sum().backward()
    assert torch.equal(x.grad, torch.zeros(3, 4))


def test_the_profiler_sees_both_passes():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It gives advice on its own use.
        with torch.autograd.profiler.profile() as profile:
            ft.softmax(random(3, 4).requires_grad_(), 1).backward(random(3, 4))
    assert {"foldsmith::softmax", "foldsmith::_gradient"} <= {event.name for event in profile.function_events}


def test_forward_mode_is_refused():
    with warnings.catch_warnings(), forward_ad.dual_level():
        warnings.simplefilter("ignore")  # PyTorch scripts its own rules on first use.
        dual = forward_ad.make_dual(torch.ones(3), torch.ones(3))
        assert ft.sum(torch.ones(3)).item() == 3
        with pytest.raises(NotImplementedError, match="forward-mode"):
            ft.sum(dual)
