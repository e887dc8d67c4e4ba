import cupy
import pytest
import torch
from cuda_support import LONG, assert_same_bits

import foldsmith
from foldsmith import Reducer, expr, reduce

HISTOGRAM = Reducer(
    [0] * 16,
    lambda a, b: [m + n for m, n in zip(a, b, strict=True)],
    step=lambda counts, x: [count + (x == i) for i, count in enumerate(counts)],
    exact=True,
)


@foldsmith.fuse(axis=-1)
def quantised_norm(x, w):
    y = x * expr.rsqrt((x * x).reduce("mean") + 1e-6) * w
    step = y.reduce("absmax") / 127
    return expr.round(y / step).astype("int8"), step


CALLS = {
    "dependent": lambda a, b: quantised_norm(a, b[0]),
    "squared error": lambda a, b: reduce((a, b, 0.5), "sum", 1, map=lambda a, b, scale: scale * (a - b) ** 2),
    "several ops": lambda a, b: reduce(a, ["min", "argmax", "sum"], 0),
    "histogram": lambda a, b: reduce(a, HISTOGRAM, 1, map=lambda a: expr.floor(2 * a + 8)),
    "accumulate": lambda a, b: reduce(a, "sum", 1, accumulate=True, out=b[:, 0].clone()),
    "softmax": lambda a, b: foldsmith.softmax(a, scale=0.3, mask=b > -1),
    "log_softmax": lambda a, b: foldsmith.log_softmax(a, mask=b[0]),
    "rms_norm": lambda a, b: foldsmith.rms_norm(a, b[0], residual=b, return_stats=True),
    "layer_norm": lambda a, b: foldsmith.layer_norm(a, b[0], b[1], return_stats=True),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((33, 513), torch.float32), ((64, 4096), torch.bfloat16), ((2, LONG), torch.float32)]
)
def test_bits_are_the_cpus(name, shape, dtype):
    a, b = (torch.randn(shape, device="cuda", dtype=dtype) for _ in range(2))
    assert_same_bits(CALLS[name](a, b), CALLS[name](a.cpu(), b.cpu()))


@pytest.mark.parametrize("width", [576, LONG])
def test_in_place(width):
    x, residual = torch.randn(2, 3, width, device="cuda")
    expected = foldsmith.rms_norm(x.cpu(), residual=residual.cpu())
    foldsmith.rms_norm(x, residual=residual, out=(x, residual))
    assert_same_bits((x, residual), expected)


def test_a_graph_replays_with_new_lengths_on_the_device():
    x, lengths = torch.zeros(9, 513, device="cuda"), torch.zeros(9, dtype=torch.int32, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        found = foldsmith.softmax(x, scale=0.125, lengths=lengths, zeros_if_masked=True)
    for _ in range(2):
        x.normal_()
        lengths.random_(0, 514)
        graph.replay()
        assert_same_bits(found, foldsmith.softmax(x.cpu(), scale=0.125, lengths=lengths.cpu(), zeros_if_masked=True))


def test_cupy():
    x, weight = torch.randn(7, 300), torch.randn(300)
    found = foldsmith.layer_norm(cupy.asarray(x.numpy()), cupy.asarray(weight.numpy()))
    assert type(found) is cupy.ndarray
    assert_same_bits(torch.from_numpy(found.get()), foldsmith.layer_norm(x, weight))


def test_arrays_must_share_a_device():
    with pytest.raises(ValueError, match=r"cuda:0.*cpu"):
        foldsmith.softmax(torch.ones(2, 3, device="cuda"), lengths=torch.tensor([1, 2]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("length", [700, 4096, 32_000, 50_257, 128_256, 151_936, 262_144, 600_000])
def test_long_rows_have_the_bits_of_the_cpu_with_and_without_clusters(dtype, length):
    x = (4 * torch.randn(5, length)).to(dtype)
    starts, lengths = torch.randint(length, (2, 5))
    for function in (foldsmith.softmax, foldsmith.log_softmax, foldsmith.rms_norm, foldsmith.layer_norm):
        assert_same_bits(function(x.cuda()), function(x))
    for window in ({"lengths": lengths}, {"starts": starts, "lengths": lengths}):
        on_gpu = {name: values.cuda() for name, values in window.items()}
        assert_same_bits(foldsmith.softmax(x.cuda(), **on_gpu), foldsmith.softmax(x, **window))


def test_a_decode_loop_compiles_eight_kernels_at_most():
    before = foldsmith.cache_stats()["compiles"]
    for length in range(1, 4097):
        foldsmith.softmax(torch.zeros(4, 9, 1, length, device="cuda", dtype=torch.float16), scale=0.125)
    assert foldsmith.cache_stats()["compiles"] - before <= 8
