"""Top-k and reductions by key on a GPU have the bits of the CPU."""

import runpy

import cupy
import pytest
import torch
from cuda_support import assert_gradients_as_on_cpu, assert_same_bits, stall
from manual import ROOT

import foldsmith
import foldsmith.torch as ft

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
@pytest.mark.parametrize(("shape", "axis", "k"), [((999, 256), 1, 8), ((5, 128_256), 1, 50), ((70_001, 2), 0, 1024)])
def test_topk(shape, axis, k, dtype):
    x = (30 * torch.randn(shape)).to(dtype)
    for largest in (True, False):
        assert_same_bits(*(foldsmith.topk(x.to(device), k, axis, largest=largest) for device in ("cuda", "cpu")))


@pytest.mark.parametrize("op", ["sum", "var", "argmax"])
@pytest.mark.parametrize(("entries", "size", "features"), [(1_500_000, 3, 1), (50_000, 9000, 12), (3000, 5000, 577)])
def test_scatter_reduce_in_each_of_its_forms(entries, size, features, op):
    values, weights, index = (
        torch.randn(entries, features),
        torch.rand(entries),
        (torch.rand(entries) ** 9 * size).long(),
    )
    expected = foldsmith.scatter_reduce(values, index, op, size=size, weights=weights, fill=-1)
    values, weights, status = values.cuda(), weights.cuda(), torch.zeros(1, dtype=torch.int32, device="cuda")
    forms = [index, index.cuda(), foldsmith.Grouping(index, size), foldsmith.Grouping(index.cuda(), size)]
    for given, word in [*((form, None) for form in forms), (index.cuda().int(), status)]:
        assert_same_bits(
            foldsmith.scatter_reduce(values, given, op, size=size, weights=weights, fill=-1, status=word), expected
        )
    assert status.item() == -1


def test_a_bad_index_is_raised_or_reported_without_waiting():
    values, index = torch.ones(4, device="cuda"), torch.tensor([1, 1, -5, 2], device="cuda")
    out, status = torch.full((2,), 7.0, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda")
    with pytest.raises(ValueError, match="entry 2 has the index -5"):
        foldsmith.scatter_reduce(values, index, "sum", size=2, out=out)
    assert out.tolist() == [7, 7]
    for _ in ("compiles", "must not wait"):
        torch.cuda.synchronize()
        stall()
        foldsmith.scatter_reduce(values, index, "sum", size=2, out=out, status=status)
    assert not torch.cuda.current_stream().query()
    assert (out.tolist(), status.item()) == ([0, 2], 2)


def test_cupy():
    values, index = cupy.arange(4.0), cupy.array([1, 0, 1, 1])
    assert foldsmith.scatter_reduce(values, foldsmith.Grouping(index, 2), "sum").tolist() == [1, 5]
    assert foldsmith.topk(values, 2)[1].tolist() == [3, 2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients(dtype):
    table, source, tokens = (
        torch.randn(500, 96).to(dtype),
        torch.randn(6000, 96).to(dtype),
        (torch.rand(6000) ** 4 * 500).long(),
    )
    assert_gradients_as_on_cpu(lambda table, tokens: ft.embedding(tokens, table, 3), [table], [tokens])
    assert_gradients_as_on_cpu(
        lambda x, source, index: ft.index_add(x, 0, index, source, alpha=0.3), [table, source], [tokens]
    )
    assert_gradients_as_on_cpu(lambda x: ft.topk(x, 5).values, [table], [])


def test_the_sampling_example_gives_the_cpus_tokens():
    sample, logits = (
        runpy.run_path(ROOT / "examples/pytorch/sampling.py")["sample"],
        torch.randn(64, 128_256).bfloat16(),
    )
    assert_same_bits(
        *(sample(logits.to(device), torch.Generator().manual_seed(1), 0.8, 50, 0.9) for device in ("cuda", "cpu"))
    )
