"""`topk`, `index_add` and `embedding`, against PyTorch."""

import runpy

import pytest
import torch
from manual import ROOT
from torch.nn import functional

import foldsmith
import foldsmith.torch as ft

INDEX = torch.tensor([[4, 0, 4], [2, 4, 0]])
FUNCTIONS = {
    "topk": lambda module, x, source: module.topk(x, 3, 0, largest=False).values,
    "index_add": lambda module, x, source: module.index_add(x.T, 1, INDEX.flatten(), source.T, alpha=-2),
    "embedding": lambda module, x, source: (ft if module is ft else functional).embedding(INDEX, x, padding_idx=-3),
}


def leaves():
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(rows, 7, generator=generator, dtype=torch.float64, requires_grad=True) for rows in (5, 6)]


def output_and_gradients(function, *inputs):
    output = function(*inputs)
    grad = torch.arange(output.numel()).view(output.shape).to(output)
    return output, *torch.autograd.grad(output, inputs, grad, materialize_grads=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_gradients_are_pytorchs_compiled_or_not(name):
    def own(*inputs):
        return FUNCTIONS[name](ft, *inputs)

    found = output_and_gradients(own, *leaves())
    torch.testing.assert_close(found, output_and_gradients(lambda *inputs: FUNCTIONS[name](torch, *inputs), *leaves()))
    compiled = output_and_gradients(torch.compile(own, backend="aot_eager", fullgraph=True), *leaves())
    torch.testing.assert_close(compiled, found, rtol=0, atol=0)
    assert torch.autograd.gradgradcheck(own, leaves()) if name != "embedding" else not found[1][2].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_sums_have_the_bits_of_plain_ones(dtype):
    tokens, grad = torch.randint(3, (2000,)), torch.randn(2000, 5).to(dtype)
    weight = torch.randn(4, 5).to(dtype).requires_grad_()
    sums = torch.stack([foldsmith.reduce(grad[tokens == row], "sum", 0, dtype="f32") for row in range(4)])
    assert torch.equal(torch.autograd.grad(ft.embedding(tokens, weight), weight, grad)[0], sums.to(dtype))
    assert torch.equal(ft.index_add(weight, 0, tokens, grad), (weight + sums).to(dtype))


def test_index_add_leaves_other_rows_as_they_are():
    assert ft.index_add(torch.tensor([-0.0, 1]), 0, torch.tensor([1]), torch.ones(1), alpha=-1).signbit().tolist() == [
        True,
        False,
    ]
    assert ft.index_add(torch.tensor([-0.0, 1]), 0, torch.tensor([1]), torch.ones(1), alpha=torch.inf)[0] == 0
    assert ft.index_add(
        torch.tensor([1, 2], dtype=torch.int8), 0, torch.tensor([1, 1]), torch.tensor([3, 4], dtype=torch.int8)
    ).tolist() == [1, 9]


def test_mistakes_are_named():
    x = torch.ones(3, 2)
    with pytest.raises(IndexError, match="entry 1 has the index 3"):
        ft.index_add(x, 0, torch.tensor([0, 3]), x[:2])
    with pytest.raises(ValueError, match=r"source have shape \[1, 2\]"):
        ft.index_add(x, 0, torch.tensor([0]), x)
    with pytest.raises(IndexError):
        ft.embedding(torch.tensor([3]), x)
    with pytest.raises(ValueError, match="no max_norm"):
        ft.embedding(torch.tensor([0]), x, max_norm=1)
    with pytest.raises(ValueError, match="k is 3"):
        ft.topk(x, 3)


def test_the_sampling_example_draws_the_kept_tokens_in_proportion():
    sample = runpy.run_path(ROOT / "examples/pytorch/sampling.py")["sample"]
    logits = torch.tensor([0.05, 0.3, 0.01, 0.5, 0.14]).log().expand(4000, -1) * 2
    shares = sample(logits, torch.Generator().manual_seed(0), 2, 4, 0.9).bincount(minlength=5) / 4000
    torch.testing.assert_close(shares, torch.tensor([0, 0.3, 0, 0.5, 0.14]) / 0.94, rtol=0.1, atol=0)
