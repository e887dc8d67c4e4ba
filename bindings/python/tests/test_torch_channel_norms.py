"""`group_norm` and `batch_norm`, against PyTorch in float64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import foldsmith.torch as ft

TOLERANCES = {torch.bfloat16: 1e-2, torch.float32: 1e-5, torch.float64: 1e-12}
NORMS = {
    "group": lambda lib, x, w, b, running: lib.group_norm(x, 2, w, b, 1e-3),
    "group without epsilon": lambda lib, x, w, b, running: lib.group_norm(x, 1, w, eps=0.0),
    "training": lambda lib, x, w, b, running: lib.batch_norm(x, *running, w, b, True, 0.25, 1e-3),
    "training alone": lambda lib, x, w, b, running: lib.batch_norm(x, None, None, training=True),
    "eval": lambda lib, x, w, b, running: lib.batch_norm(x, *running, w, b, eps=1e-3),
}


def random(shape, seed):
    """Values that every type holds exactly."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).bfloat16().double()


def operands(shape, dtype):
    x, weight, bias, mean, variance = (random(shape if at == 0 else shape[1], at).to(dtype) for at in range(5))
    return x, weight, bias, [mean, variance.abs()]


def outcomes(name, lib, x, weight, bias, running):
    """The output, the three gradients and the running statistics."""
    leaves, running = [each.detach().requires_grad_() for each in (x, weight, bias)], [each.clone() for each in running]
    y = NORMS[name](lib, *leaves, running)
    return [y.detach(), *torch.autograd.grad(y, leaves, random(y.shape, 9).to(y), materialize_grads=True), *running]


@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((9, 8), torch.float32),
        ((2, 4, 700), torch.float64),
        ((3, 6, 5, 7), torch.bfloat16),
        ((2, 4, 2, 3, 5), torch.float32),
    ],
)
def test_against_pytorch(name, shape, dtype):
    found, exact = (
        outcomes(name, ft, *operands(shape, dtype)),
        outcomes(name, functional, *operands(shape, torch.double)),
    )
    for own, expected in zip(found, exact, strict=True):
        assert own.dtype == dtype
        torch.testing.assert_close(own.double(), expected, rtol=0, atol=TOLERANCES[dtype] * expected.abs().max().item())


@pytest.mark.parametrize("name", ["group", "training", "eval"])
@pytest.mark.parametrize(
    ("shape", "layout"), [((3, 6, 25, 23), torch.channels_last), ((2, 4, 2, 3, 5), torch.channels_last_3d)]
)
def test_channels_last_is_kept_and_changes_no_bit(name, shape, layout):
    x, *others = operands(shape, torch.float32)
    found, expected = (outcomes(name, ft, each, *others) for each in (x.contiguous(memory_format=layout), x))
    assert all(map(torch.equal, found, expected))
    assert all(each.is_contiguous(memory_format=layout) for each in found[:2])
    assert all(each.is_contiguous() for each in expected)


@pytest.mark.parametrize("name", NORMS)
def test_first_and_second_derivatives(name):
    *leaves, running = operands((2, 4, 3), torch.float64)
    leaves = [each.requires_grad_() for each in leaves]

    def function(*leaves):
        return NORMS[name](ft, *leaves, running)

    assert torch.autograd.gradcheck(function, leaves)
    assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)
    recorded, fused = (
        torch.autograd.grad(function(*leaves), leaves, random((2, 4, 3), 9), create_graph=each, materialize_grads=True)
        for each in (True, False)
    )
    torch.testing.assert_close(recorded, fused)


def test_halves_with_parameters_of_singles():
    x, weight, bias, running = operands((4, 6, 5), torch.float32)
    found, expected = (outcomes("training", lib, x.bfloat16(), weight, bias, running) for lib in (ft, functional))
    torch.testing.assert_close(found, expected, rtol=2e-2, atol=2e-2)


def test_a_group_has_the_bits_of_a_layer_norm_and_may_change_in_place():
    x = random((2, 6, 300), 0).float().requires_grad_()
    assert torch.equal(ft.group_norm(x, 3).relu_(), ft.layer_norm(x.view(2, 3, 600), [600]).view(x.shape).relu())


def test_an_empty_batch_leaves_the_running_statistics():
    x, weight, bias, running = operands((0, 4, 3), torch.float32)
    for name in NORMS:
        y, x_grad, weight_grad, bias_grad, *updated = outcomes(name, ft, x, weight, bias, running)
        assert y.shape == x_grad.shape == x.shape and not weight_grad.any() and not bias_grad.any()
        assert all(map(torch.equal, updated, running))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, c: ft.group_norm(x, 3), ValueError, "divisor of the 4 channels"),
        (lambda x, c: ft.group_norm(x, 0), ValueError, "divisor of the 4 channels"),
        (lambda x, c: ft.group_norm(c, 1), ValueError, "a batch and channels"),
        (lambda x, c: ft.group_norm(x, 2, c[:2]), ValueError, "weight has shape"),
        (lambda x, c: ft.group_norm(x.long(), 2), TypeError, "works in"),
        (lambda x, c: ft.group_norm(x, 2, c.to("meta")), ValueError, "is on meta"),
        (lambda x, c: ft.batch_norm(x, None, None), ValueError, "must both be given"),
        (lambda x, c: ft.batch_norm(x, c, None, training=True), ValueError, "must both be given"),
        (lambda x, c: ft.batch_norm(x, c, c[:1]), ValueError, "running_var has shape"),
        (lambda x, c: ft.batch_norm(x, c.requires_grad_(), c), ValueError, "no gradient for running_mean"),
        (lambda x, c: ft.batch_norm(x[:1], c, c, training=True), ValueError, "more than one value"),
        (lambda x, c: ft.batch_norm(x, c, c, training=True, momentum=None), TypeError, "momentum must be"),
        (lambda x, c: ft.batch_norm(x, c, c, eps=c), TypeError, "eps must be a number"),
        (lambda x, c: ft.batch_norm(x, c.long(), c, training=True), TypeError, "must be floats"),
        (lambda x, c: ft.batch_norm(x, c, c, [1, 2, 3, 4]), TypeError, "weight must be a Tensor"),
        (lambda x, c: ft.group_norm(x, 2.0), TypeError, "num_groups must be an int"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, 4), torch.ones(4))


def test_running_statistics_may_be_parameters_if_nothing_is_recorded():
    mean, variance = (torch.nn.Parameter(torch.zeros(4)) for _ in range(2))
    with torch.no_grad():
        ft.batch_norm(torch.ones(2, 4), mean, variance, training=True, momentum=np.float32(0.5))
    assert mean.tolist() == [0.5] * 4
