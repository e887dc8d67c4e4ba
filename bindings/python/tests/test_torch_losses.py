"""`cross_entropy` and `token_logprobs`, against PyTorch in float64."""

import functools
import itertools
import math

import numpy as np
import pytest
import torch
from torch.nn import functional

import foldsmith
import foldsmith.torch as ft

INF, NAN = math.inf, math.nan
TOLERANCES = {torch.float16: 2e-3, torch.bfloat16: 1e-2, torch.float32: 3e-6, torch.float64: 1e-13}
REDUCTIONS = ("mean", "sum", "none")


def problem(shape, dtype=torch.float32):
    generator, dim = torch.Generator().manual_seed(0), min(1, len(shape) - 1)
    x = (3 * torch.randn(shape, generator=generator)).to(dtype)
    target = torch.randint(shape[dim], shape[:dim] + shape[dim + 1 :], generator=generator)
    target.view(-1)[1::3] = -100
    return x, target, (0.5 + torch.rand(shape[dim], generator=generator)).to(dtype)


def loss_and_gradient(function, x, *arguments, **keywords):
    x = x.detach().requires_grad_()
    loss = function(x, *arguments, **keywords)
    grad = (torch.arange(loss.numel()).view(loss.shape) % 4 - 1.5).to(loss)
    return loss.detach(), torch.autograd.grad(loss, x, grad)[0]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(7,), (5, 1300), (4, 6, 3, 5)])
def test_every_option_against_pytorch(shape, dtype):
    x, target, weight = problem(shape, dtype)
    cases = list(itertools.product((False, True), (0, 0.2), REDUCTIONS))
    for is_weighted, smoothing, reduction in cases if dtype == torch.float32 else cases[::5]:
        options = {"reduction": reduction, "label_smoothing": smoothing}
        weights = (weight, weight.double()) if is_weighted else (None, None)
        found = loss_and_gradient(ft.cross_entropy, x, target, weights[0], **options)
        exact = loss_and_gradient(functional.cross_entropy, x.double(), target, weights[1], **options)
        for own, expected in zip(found, exact, strict=True):
            assert own.dtype == dtype
            allowed = TOLERANCES[dtype] * max(1, expected.abs().max().item())
            torch.testing.assert_close(own.double(), expected, rtol=0, atol=allowed)
        assert torch.equal(ft.cross_entropy(x, target, weights[0], **options), found[0])


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("shape", [(3,), (4, 3, 2)])
def test_first_and_second_derivatives(shape, reduction):
    x, target, weight = problem(shape, torch.float64)
    for options in ({}, {"weight": weight, "label_smoothing": 0.3}):
        function = functools.partial(ft.cross_entropy, target=target, reduction=reduction, **options)
        assert torch.autograd.gradcheck(function, [x.requires_grad_()])
        assert torch.autograd.gradgradcheck(function, [x])
        recorded, fused = (torch.autograd.grad(function(x).sum(), x, create_graph=each) for each in (True, False))
        torch.testing.assert_close(recorded, fused)


def test_the_bits_do_not_depend_on_the_layout_or_the_type_of_the_target():
    x, target, weight = problem((6, 700))
    expected = loss_and_gradient(ft.cross_entropy, x, target, weight, label_smoothing=0.1)
    for each, indices in [(x.t().contiguous().t(), target), (x, target.int()), (x, target.short())]:
        found = loss_and_gradient(ft.cross_entropy, each, indices, weight, label_smoothing=0.1)
        assert all(map(torch.equal, found, expected)) and found[1].stride() == each.stride()


def test_a_target_of_bytes_with_the_default_ignore_index():
    x, target = problem((2, 300))[0], torch.tensor([156, 0], dtype=torch.uint8)
    found, expected = (loss_and_gradient(ft.cross_entropy, x, each) for each in (target, target.long()))
    assert all(map(torch.equal, found, expected)) and found[1][0].any()


def test_an_ignored_row_counts_for_nothing_whatever_it_holds():
    x, target = torch.tensor([[0.0, 0.0], [NAN, 1], [INF, 0], [-INF, -INF]]), torch.tensor([0, 1, 1, 1])
    for weight, smoothing in [(None, 0), (torch.ones(2), 0), (torch.ones(2), 0.5)]:
        loss, gradient = loss_and_gradient(ft.cross_entropy, x, target, weight, None, 1, label_smoothing=smoothing)
        assert loss.item() == pytest.approx(math.log(2)) and not gradient[1:].any()
    loss, gradient = loss_and_gradient(ft.cross_entropy, x[1:], target[1:], ignore_index=1)
    assert loss.isnan() and not gradient.any()


def test_special_values_and_no_rows_are_as_in_pytorch():
    rows = torch.tensor(list(itertools.product([0.0, 1e30, -INF, INF, NAN], repeat=2)))
    for x, reduction in [(rows, "none"), *((torch.ones(0, 3), each) for each in REDUCTIONS)]:
        target = torch.zeros(len(x), dtype=torch.int64)
        both = (ft.cross_entropy, functional.cross_entropy)
        found, expected = (loss_and_gradient(each, x, target, reduction=reduction) for each in both)
        torch.testing.assert_close(found, expected, equal_nan=True)


@pytest.mark.parametrize("bad", [3, -1, 2**32, -(2**63)])
def test_a_target_out_of_range_is_an_error(bad):
    x, target, out = torch.ones(2, 3), torch.tensor([0, bad]), torch.zeros(2)
    for each, weight in itertools.product((x, x.clone().requires_grad_()), (None, torch.ones(3))):
        with pytest.raises(IndexError, match=f"target {bad} is out of range for 3 classes"):
            ft.cross_entropy(each, target, weight)
    with pytest.raises(ValueError, match=r"row 1 .* out of range"):
        foldsmith.token_logprobs(x, target, out=out)
    assert not out.any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, t: ft.cross_entropy(x, x), TypeError, "class indices"),
        (lambda x, t: ft.cross_entropy(x, [0, 1]), TypeError, "must be Tensors"),
        (lambda x, t: ft.cross_entropy(x, t, np.ones(3)), TypeError, "weight must be a Tensor"),
        (lambda x, t: ft.cross_entropy(x.long(), t), TypeError, "works in"),
        (lambda x, t: ft.cross_entropy(x, t[:1]), ValueError, "target has shape"),
        (lambda x, t: ft.cross_entropy(x[0, 0], t[0]), ValueError, "target has shape"),
        (lambda x, t: ft.cross_entropy(x, t, x[:, 0]), ValueError, "weight has shape"),
        (lambda x, t: ft.cross_entropy(x, t, x[0].requires_grad_()), ValueError, "no gradient for weight"),
        (lambda x, t: ft.cross_entropy(x, t.to("meta")), ValueError, "is on meta"),
        (lambda x, t: ft.cross_entropy(x, t, reduction="all"), ValueError, "reduction must be"),
        (lambda x, t: ft.cross_entropy(x, t, label_smoothing=1.5), ValueError, "label_smoothing must be"),
        (lambda x, t: ft.cross_entropy(x, t, ignore_index=0.5), TypeError, "ignore_index must be"),
        (lambda x, t: ft.cross_entropy(x[:, :0], t, x[0, :0]), IndexError, "out of range for 0 classes"),
        (lambda x, t: foldsmith.token_logprobs(x, t.float()), TypeError, "tokens must be integers"),
        (lambda x, t: foldsmith.token_logprobs(x.long(), t), TypeError, "must be floats"),
        (lambda x, t: foldsmith.token_logprobs(x, t[:, None]), ValueError, "tokens has shape"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, 3), torch.tensor([0, 1]))


def test_ignore_index_may_be_an_integer_of_numpy():
    x, target, _ = problem((4, 9))
    assert ft.cross_entropy(x, target, ignore_index=np.int64(-100)) == ft.cross_entropy(x, target)


def test_autocast_gives_the_type_of_pytorch():
    x, target, _ = problem((4, 9), torch.bfloat16)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(ft.cross_entropy(x, target), functional.cross_entropy(x, target))


def test_only_values_for_each_row_are_saved_beside_the_logits():
    (x, target, _), saved = problem((8, 100)), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        ft.cross_entropy(x.requires_grad_(), target)
    assert [each.data_ptr() for each in saved if each.numel() > 8] == [x.data_ptr()]


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_token_logprobs_have_the_bits_of_log_softmax(dtype):
    for shape in [(1,), (3, 5), (2, 3, 2100)]:
        x = problem(shape, dtype)[0]
        tokens = torch.randint(shape[-1], shape[:-1], generator=torch.Generator().manual_seed(1))
        expected = foldsmith.log_softmax(x).gather(-1, tokens[..., None])[..., 0]
        for target in foldsmith.targets():
            assert torch.equal(foldsmith.token_logprobs(x, tokens, target=target), expected)
        assert torch.equal(
            -ft.cross_entropy(x.view(-1, shape[-1]), tokens.view(-1), reduction="none"), expected.view(-1)
        )


def test_token_logprobs_of_numpy_in_a_wider_type():
    x, tokens = np.linspace(-4, 4, 600, dtype=np.float16).reshape(2, 300), np.array([255, 3], np.uint8)
    found = foldsmith.token_logprobs(x, tokens, dtype="float32")
    assert found.tobytes() == foldsmith.log_softmax(x.astype(np.float32))[[0, 1], tokens].tobytes()
