import functools

import cupy
import numpy as np
import pytest
import torch
from cuda_support import assert_same_bits, stall

from foldsmith import Ranges, combine_slices, compile, copy_ranges

LENGTHS, LENGTH = [5000, 300], 6000
REQUESTS = [(0, 0, 64, 1000), (0, 1000, 1064, 4000), (1, 3, 5501, 297)]


def moved(sources, out, accumulate):
    expected = out.cpu()
    for peer, source, destination, size in REQUESTS:
        part, new = expected[destination:][:size], sources[peer][source:][:size].cpu()
        part.copy_(part + new if accumulate else new)
    return expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_slices_accumulate_into_a_block(dtype):
    x, whole = torch.randn(11, 30, 100, device="cuda").to(dtype), torch.randn(30, 128, device="cuda")
    expected = whole.cpu()
    expected[:, 3:103] = functools.reduce(torch.add, x.cpu().float(), expected[:, 3:103])
    combine_slices(x, out=whole[:, 3:103], accumulate=True)
    assert_same_bits(whole, expected)
    assert_same_bits(combine_slices(x, "max"), x.cpu().amax(0))
    with pytest.raises(ValueError, match="overlap"):
        combine_slices(x, out=x[0])
    with pytest.raises(ValueError, match="out is on cpu"):
        combine_slices(x, out=x[0].cpu())


@pytest.mark.parametrize("accumulate", [False, True])
def test_ranges_move_as_in_a_loop(accumulate):
    ranges, out = Ranges(LENGTHS, LENGTH, REQUESTS), torch.randn(LENGTH, device="cuda")
    sources = [torch.randn(length, device="cuda") for length in LENGTHS]
    expected, version = moved(sources, out, accumulate), out._version
    assert_same_bits(copy_ranges(sources, ranges, out, accumulate=accumulate), expected)
    assert out._version > version
    with pytest.raises(ValueError, match="overlaps"):
        copy_ranges([sources[0], out[:300]], ranges, out)
    with pytest.raises(TypeError, match="different libraries"):
        copy_ranges([sources[0], cupy.from_dlpack(sources[1])], ranges, out)


def test_both_follow_the_stream_and_can_be_captured():
    ranges, out = Ranges(LENGTHS, LENGTH, REQUESTS), torch.zeros(LENGTH, device="cuda")
    x, bias, stream = torch.zeros(3, 5000, device="cuda"), torch.ones(300, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()

    def step():
        copy_ranges([combine_slices(x), bias], ranges, out)

    with torch.cuda.stream(stream):
        # Loading kernels, copying the table and growing the allocator may wait.
        x.fill_(0)
        step()
        stall()
        x.fill_(1)
        step()
        assert not stream.query()
        assert out[64].item() == 3
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    x.fill_(2)
    graph.replay()
    assert out[64:5064].eq(6).all()


def test_cupy_arrays():
    x = np.random.default_rng(0).standard_normal((4, 5000), np.float32)
    total = combine_slices(cupy.asarray(x))
    assert type(total) is cupy.ndarray and np.array_equal(total.get(), functools.reduce(np.add, x))
    out = cupy.asarray(np.zeros(LENGTH, np.float32))
    copy_ranges([total, cupy.asarray(x[0, :300])], Ranges(LENGTHS, LENGTH, REQUESTS), out)
    assert np.array_equal(out.get()[64:5064], total.get()) and np.array_equal(out.get()[5501:5798], x[0, 3:300])


def test_a_cuda_example_is_exported_for_cuda_unless_a_target_is_named():
    x, sums = torch.zeros(4, 1000, device="cuda"), compile("sum", 1)
    assert sums.export(x) == sums.export(x.cpu(), target="cuda")
    assert sums.export(x, target="hip") == sums.export(x.cpu(), target="hip")
    assert sums.explain(x).target == "cuda"
