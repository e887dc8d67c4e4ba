"""`foldsmith.torch` on a GPU."""

import pytest
import torch
from cuda_support import assert_same_bits
from norm_modules import OwnNorm
from torch.nn import functional

import foldsmith.torch as ft

# PyTorch's compiler and its autograd threads warn about their own doings.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning:torch"
)

CALLS = {
    "sum": lambda x, w: ft.sum(x, 0),
    "mean": lambda x, w: ft.mean(x, (0, 1)),
    "logsumexp": lambda x, w: ft.logsumexp(x, 1),
    "amax": lambda x, w: ft.amax(x, 1),
    "max": lambda x, w: ft.max(x, 0).values,
    "prod": lambda x, w: ft.prod(x[:, :40], 1),
    "var": lambda x, w: ft.var(x, 0),
    "std": lambda x, w: ft.std(x, 1),
    "vector_norm": lambda x, w: ft.vector_norm(x, dim=1),
    "nansum": lambda x, w: ft.nansum(x.masked_fill(x < -1, torch.nan), 0),
    "nanmean": lambda x, w: ft.nanmean(x.masked_fill(x < -1, torch.nan), 1),
    "l1": lambda x, w: ft.vector_norm(x, 1, 0),
    "absmax": lambda x, w: ft.vector_norm(x, torch.inf, 1),
    "softmax": lambda x, w: ft.softmax(x, 0),
    "log_softmax": lambda x, w: ft.log_softmax(x, 1),
    "rms_norm": lambda x, w: ft.rms_norm(x, w.shape, w),
    "layer_norm": lambda x, w: ft.layer_norm(x, w.shape, w, w),
    "layer_norm without weights": lambda x, w: ft.layer_norm(x, w.shape),
}


def with_gradients(function, inputs, device):
    inputs = [each.detach().to(device).requires_grad_() for each in inputs]
    output = function(*inputs)
    grad = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
    return output.detach(), *torch.autograd.grad(output, inputs, grad, materialize_grads=True)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_results_and_gradients_have_the_bits_of_the_cpu(name, dtype):
    inputs = [torch.randn(33, 1500).to(dtype), torch.randn(1500).to(dtype)]
    expected = with_gradients(CALLS[name], inputs, "cpu")
    assert_same_bits(with_gradients(CALLS[name], inputs, "cuda"), expected)
    assert_same_bits(CALLS[name](*(each.cuda() for each in inputs)), expected[0])


@pytest.mark.parametrize("name", ["prod", "var", "std", "vector_norm", "rms_norm", "layer_norm"])
@pytest.mark.parametrize("scale", [1e-40, 1e-25, 1e19, 5e37])
def test_gradients_at_the_ends_of_the_range_are_those_of_the_cpu(name, scale):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator) for shape in ([5, 600], [600])]
    inputs[0] *= scale
    found, expected = (with_gradients(CALLS[name], inputs, device) for device in ("cuda", "cpu"))
    torch.testing.assert_close([each.cpu() for each in found], list(expected), rtol=0, atol=0, equal_nan=True)


def test_a_swapped_class_runs_foldsmith_with_and_without_autocast():
    module, x = OwnNorm(40).cuda(), torch.randn(3, 40, device="cuda", dtype=torch.bfloat16)
    assert ft.swap_norms(module) == [""]
    expected = ft.rms_norm(x.float(), [40], module.weight, 1e-3).detach()
    for is_enabled in (False, True):
        with torch.autocast("cuda", enabled=is_enabled):
            assert_same_bits(module(x).detach(), expected)


def test_opcheck():
    x, w = (torch.randn(shape, device="cuda", requires_grad=True) for shape in ([3, 40], [40]))
    for name, arguments in {"mean": (x, [0], False, x.dtype), "layer_norm": (x, [1], w, w, 1e-5)}.items():
        assert set(torch.library.opcheck(getattr(torch.ops.foldsmith, name).default, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled_with_dynamic_shapes(backend):
    def everything(x, w):
        return torch.cat([call(x, w).flatten() for call in CALLS.values()])

    compiled = torch.compile(everything, backend=backend, fullgraph=True, dynamic=True)
    for rows in (5, 9):
        inputs = [torch.randn(rows, 64), torch.randn(64)]
        found, expected = (with_gradients(each, inputs, "cuda") for each in (compiled, everything))
        assert_same_bits(found[0], expected[0])
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_autocast_gives_the_types_of_pytorch():
    x = torch.randn(3, 40, device="cuda", dtype=torch.float16)
    with torch.autocast("cuda"):
        for name in ("sum", "mean", "prod", "logsumexp", "amax", "var", "softmax", "log_softmax"):
            assert getattr(ft, name)(x, 1).dtype == getattr(torch, name)(x, 1).dtype, name
        for name in ("rms_norm", "layer_norm"):
            assert getattr(ft, name)(x, [40]).dtype == getattr(functional, name)(x, [40]).dtype, name
        assert ft.vector_norm(x).dtype == torch.linalg.vector_norm(x).dtype
