import numpy as np
import pytest
import torch
from cuda_support import DTYPES, LONG, OPS, assert_as_on_cpu, assert_same_bits

import foldsmith
from foldsmith import reduce


@pytest.mark.parametrize("name", DTYPES)
def test_every_type(name):
    x = (torch.rand(37, 1000) * 100).to(getattr(torch, name)).cuda()
    assert_as_on_cpu(x, "sum", 1)
    assert_as_on_cpu(x, "max", 0)


@pytest.mark.parametrize("op", OPS)
def test_every_reducer(op):
    assert_as_on_cpu(1 + torch.randn(5, 70_001, device="cuda") / 100, op, 1)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.permute(2, 0, 3, 1),
        lambda x: x[1:, ::2, 3:, 1::3],
        lambda x: x[:, :1].expand(-1, 9, -1, -1),
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x.flatten()[1:4801].view(2, 3, 20, 40),
    ],
)
def test_views(view):
    x = view(torch.randn(4, 6, 30, 50, device="cuda"))
    for axis in (None, 1, (0, 2, 3)):
        assert_as_on_cpu(x, "sum", axis)


def test_keywords():
    x = torch.randn(40, 300, device="cuda")
    assert_as_on_cpu(x, "var", -1, keepdims=True, correction=1, dtype=torch.float64, threads=2)
    assert_same_bits(reduce(x, "sum", target="cuda"), reduce(x, "sum"))


@pytest.mark.parametrize(("shape", "axis"), [((0, 3), 0), ((0, 3), 1), ((), None)])
def test_no_elements_or_no_axes(shape, axis):
    assert_as_on_cpu(torch.ones(shape, device="cuda"), "prod", axis)


def test_a_view_is_not_copied_and_scratch_is_given_back():
    x = torch.randn(2 * LONG, device="cuda")[::2]
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    total = reduce(x, "sum")
    kept, peak = torch.cuda.memory_allocated() - before, torch.cuda.max_memory_allocated() - before
    assert total.nbytes <= kept < peak < x.nbytes / 10


def test_strided_out_is_written_and_its_gaps_are_not():
    x = torch.randn(2, 300, 4, device="cuda")
    found, expected = torch.full((8, 8), -1.0, device="cuda"), torch.full((8, 8), -1.0)
    out = found[1:5, 1:5:2].T
    assert reduce(x, "sum", 1, out=out) is out
    reduce(x.cpu(), "sum", 1, out=expected[1:5, 1:5:2].T)
    assert_same_bits(found, expected)


def test_a_pair_of_out_names_the_result_type():
    x, pair = torch.randn(3, 5000, device="cuda"), torch.empty(2, 3, dtype=torch.float64, device="cuda")
    assert_same_bits(reduce(x, "mean_var", 1, out=tuple(pair)), reduce(x.cpu(), "mean_var", 1, dtype="f64"))


def test_cpu_arrays_are_copied_for_target_cuda():
    x = np.random.default_rng(0).standard_normal((300, 500), np.float32)[::-1, ::2]
    for axis in (None, 0):
        found, expected = reduce(x, "sum", axis, target="cuda"), reduce(x, "sum", axis)
        assert type(found) is type(expected) and found.tobytes() == expected.tobytes()
    assert reduce(torch.ones(3), "sum", target="cuda").is_cpu
    assert "cuda" not in foldsmith.targets()


def test_devices_and_targets_that_do_not_fit():
    x = torch.ones(2, 3, device="cuda")
    with pytest.raises(ValueError, match="cuda:0, which target interpreter"):
        reduce(x, "sum", target="interpreter")
    for out in (np.zeros(3, np.float32), torch.zeros(3).pin_memory()):
        with pytest.raises(ValueError, match="out is on cpu, but x is on cuda:0"):
            reduce(x, "sum", 0, out=out)
    for target in (None, "cuda"):
        with pytest.raises(ValueError, match="out is on cuda:0, but x is on cpu"):
            reduce(torch.ones(2, 3), "sum", 0, out=x[0], target=target)


def test_bad_tensors():
    x = torch.ones(2, 3, device="cuda")
    with pytest.raises(ValueError, match="overlap"):
        reduce(x, "sum", 0, out=x[0])
    with pytest.raises(ValueError, match="requires grad"):
        reduce(x.clone().requires_grad_(), "sum")
    with pytest.raises(TypeError, match="complex64"):
        reduce(torch.empty(3, dtype=torch.complex64, device="cuda"), "sum")
    with pytest.raises(torch.cuda.OutOfMemoryError):
        reduce(x[0, :1].expand(2**37), "sum", (), dtype="f64")
    assert x.tolist() == [[1, 1, 1], [1, 1, 1]]
