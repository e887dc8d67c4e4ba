"""The loss and the channel norms on a GPU."""

import subprocess
import sys

import cupy
import pytest
import torch
from cuda_support import assert_gradients_as_on_cpu, assert_same_bits, outcomes
from norm_modules import AddsOne

import foldsmith
import foldsmith.torch as ft

# PyTorch's compiler and its autograd threads warn about their own doings.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning:torch"
)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(10,), (33, 1500), (5, 131_075), (3, 21, 17, 9)])
def test_cross_entropy_has_the_bits_of_the_cpu(shape, dtype):
    dim = min(1, len(shape) - 1)
    x, weight = (3 * torch.randn(shape)).to(dtype), (0.5 + torch.rand(shape[dim])).to(dtype)
    target = torch.randint(shape[dim], shape[:dim] + shape[dim + 1 :])
    target.view(-1)[1::3] = -100
    for function in [
        lambda x, target, weight: ft.cross_entropy(x, target),
        lambda x, target, weight: ft.cross_entropy(x, target, weight, reduction="none"),
        lambda x, target, weight: ft.cross_entropy(x, target, weight, reduction="sum", label_smoothing=0.1),
    ]:
        assert_gradients_as_on_cpu(function, [x], [target, weight])
        assert_same_bits(function(x.cuda(), target.cuda(), weight.cuda()), function(x, target, weight))


def test_a_training_step_is_captured_in_a_graph():
    x = torch.zeros(8, 50_257, device="cuda", requires_grad=True)
    target, graph = torch.zeros(8, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()

    def step(x, target):
        loss = ft.cross_entropy(x, target)
        logprobs = foldsmith.token_logprobs(x.detach(), target, wait=False)
        return loss.detach(), *torch.autograd.grad(loss, x), logprobs

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(x, target)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        found = step(x, target)
    for _ in range(2):
        x.detach().normal_()
        target.random_(50_257)
        graph.replay()
        assert_same_bits(found, step(x.detach().cpu().requires_grad_(), target.cpu()))


def test_a_compiled_step_has_the_bits_of_an_eager_one():
    def step(x, weight, target, mean, variance):
        y = ft.batch_norm(x, mean, variance, weight, training=True)
        return ft.cross_entropy(ft.group_norm(y, 2), target, label_smoothing=0.1)

    leaves = [torch.randn(4, 6, 5, 7).contiguous(memory_format=torch.channels_last), torch.randn(6)]
    others = [torch.randint(6, (4, 5, 7)), torch.zeros(6), torch.ones(6)]
    compiled = torch.compile(step, fullgraph=True)
    assert_same_bits(*(outcomes(each, leaves, others, "cuda") for each in (compiled, step)))


def test_a_bad_target_asserts_on_the_device():
    # The assertion spoils the context of its process.
    program = """
import torch, foldsmith.torch as ft
x = torch.ones(2, 3, device="cuda")
print(ft.cross_entropy(x, torch.tensor([0, 2], device="cuda")).item(), flush=True)
print(ft.cross_entropy(x, torch.tensor([0, 3], device="cuda")).item(), flush=True)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert run.returncode != 0 and "device-side assert" in run.stderr, run.stderr
    assert run.stdout.startswith("1.0986")


def test_token_logprobs():
    x, tokens = torch.randn(2, 3, 40_000, device="cuda").bfloat16(), torch.randint(40_000, (2, 3), device="cuda")
    found = foldsmith.token_logprobs(x, tokens)
    assert_same_bits(found, foldsmith.token_logprobs(x.cpu(), tokens.cpu()))
    assert_same_bits(found, foldsmith.log_softmax(x).gather(-1, tokens[..., None])[..., 0])
    for bad in (-1, 40_000, 2**32):
        tokens[1, 1] = bad
        with pytest.raises(ValueError, match="out of range"):
            foldsmith.token_logprobs(x, tokens)
        assert foldsmith.token_logprobs(x, tokens, wait=False).isnan().nonzero().tolist() == [[1, 1]]


def test_token_logprobs_of_cupy():
    x = cupy.zeros((2, 4), "float32")
    assert foldsmith.token_logprobs(x, cupy.array([0, 3])).tolist() == pytest.approx([-1.3862944] * 2)
    with pytest.raises(ValueError, match="out of range"):
        foldsmith.token_logprobs(x, cupy.array([0, 4]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(4, 12, 5, 7), (3, 40, 64, 65)])
def test_the_channel_norms_have_the_bits_of_the_cpu(shape, layout, dtype):
    leaves = [torch.randn(shape).to(dtype, memory_format=layout), torch.randn(shape[1]), torch.randn(shape[1])]
    running = [torch.randn(shape[1]), torch.rand(shape[1])]
    for function in [
        lambda x, w, b, *running: ft.group_norm(x, 4, w, b),
        lambda x, w, b, *running: ft.batch_norm(x, *running, w, b, training=True),
        lambda x, w, b, *running: ft.batch_norm(x, *running, w, b),
    ]:
        assert_gradients_as_on_cpu(function, leaves, running)
        assert function(*(each.cuda() for each in leaves + running)).is_contiguous(memory_format=layout)


def test_a_norm_that_adds_one_to_its_weight_has_the_bits_of_the_cpu():
    module, x = AddsOne(1500), torch.randn(7, 1500)
    assert ft.swap_norms(module) == [""]
    assert_gradients_as_on_cpu(
        lambda x, weight: torch.func.functional_call(module, {"weight": weight}, x), [x, module.weight], []
    )
