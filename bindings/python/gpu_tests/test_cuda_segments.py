"""Segments and sparse matrices of CUDA tensors, against the CPU's bits."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from cuda_support import LONG, OPS, assert_same_bits, stall

from foldsmith import Csr, Reducer, Segments, expr, segment_reduce

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* (beta state|implicitly disabled):UserWarning")

SHORT = [3, 1, 17, 64, 5, 511, 513, *range(1, 40)]
RAGGED = [*SHORT, 2048, 7001, 2, LONG, 9]
EMPTIES = [0, 0, *SHORT, 0]


def offsets_of(lengths, dtype=torch.int32):
    return torch.tensor([0, *lengths]).cumsum(0).to(dtype)


def new_status():
    return torch.zeros(1, dtype=torch.int32, device="cuda")


def assert_every_path_as_on_cpu(values, offsets, op, indices=None, is_short=False):
    expected = segment_reduce(values.cpu(), offsets, op, indices=indices)
    on_gpu, sources = (None, None) if indices is None else (indices.cuda(), len(values))
    for given, keywords in [
        (offsets, {"indices": indices}),
        (offsets.cuda(), {"indices": on_gpu}),
        (Segments(offsets), {"indices": on_gpu}),
        (Segments(offsets, indices=indices, sources=sources), {}),
        (Segments(offsets.cuda(), indices=on_gpu, sources=sources), {}),
        *([(offsets.cuda(), {"indices": on_gpu, "status": new_status()})] if is_short else []),
    ]:
        found = segment_reduce(values, given, op, **keywords)
        assert all(part.device == values.device for part in (found if isinstance(found, tuple) else [found]))
        assert_same_bits(found, expected)
        assert "status" not in keywords or keywords["status"].item() == -1


@pytest.mark.parametrize("op", [*OPS, ["min", "max"], Reducer(0.0, expr.maximum, lambda peak: [peak, -peak])])
def test_reducers(op):
    for lengths in (SHORT, RAGGED):
        values = torch.randn(sum(lengths), device="cuda")
        assert_every_path_as_on_cpu(values, offsets_of(lengths), op, is_short=lengths is SHORT)


@pytest.mark.parametrize("index_type", [torch.int16, torch.int32, torch.int64])
@pytest.mark.parametrize(("dtype", "features"), [(torch.float32, ()), (torch.bfloat16, (40,)), (torch.float64, (2, 3))])
def test_features_and_indices(dtype, features, index_type):
    offsets, values = offsets_of(EMPTIES, index_type), torch.randn(2 * sum(EMPTIES), *features, device="cuda").to(dtype)
    indices = torch.randint(100, (sum(EMPTIES),), dtype=index_type)
    assert_every_path_as_on_cpu(values[::2], offsets, "sum", is_short=True)
    assert_every_path_as_on_cpu(values[1:101], offsets, "sum", indices, is_short=True)


def test_nothing_to_reduce():
    for lengths in ([], [0, 0]):
        assert_every_path_as_on_cpu(torch.empty(0, device="cuda"), offsets_of(lengths), "prod", is_short=True)


def test_segments_of_a_gpu_serve_the_cpu():
    segments = Segments(torch.tensor([0, 1, 3]).cuda(), indices=torch.tensor([1, 0, 1]).cuda(), sources=2)
    assert segment_reduce(torch.tensor([1.0, 10]), segments, "sum").tolist() == [10, 11]


@pytest.mark.parametrize(
    ("offsets", "indices", "op", "row"),
    [
        ([0, 3, 2, 4], None, "sum", 1),
        ([-1, 2], None, "sum", 0),
        ([0, 2, 4, 5], None, "sum", 2),
        ([0, 1, 3], [0, 1, 4], "sum", 1),
        ([0, 1, 3], [-1, 1, 2], "sum", 0),
        ([0, 1, 3], [0, 1], "sum", 1),
        ([0, 1, 1], None, "argmin", 1),
    ],
)
def test_a_bad_row_is_named(offsets, indices, op, row):
    values, offsets, status = torch.ones(4, device="cuda"), torch.tensor(offsets).cuda(), new_status().fill_(77)
    indices = None if indices is None else torch.tensor(indices).cuda()
    with pytest.raises(ValueError, match=f"row {row} "):
        segment_reduce(values, offsets, op, indices=indices)
    segment_reduce(values, offsets, op, indices=indices, status=status)
    assert status.item() == row


def test_offsets_are_analysed_on_their_device_and_may_then_change():
    offsets, values = offsets_of(RAGGED).cuda(), torch.ones(sum(RAGGED), device="cuda")
    segments = Segments(offsets)
    offsets.zero_()
    assert segment_reduce(values, segments, "sum").tolist() == RAGGED
    assert segments.explain() == Segments(offsets_of(RAGGED)).explain()
    with pytest.raises(ValueError, match=f"row {len(RAGGED) - 1} runs past"):
        segment_reduce(values[:-1], segments, "sum")
    with pytest.raises(ValueError, match="row 1 starts at 3"):
        Segments(torch.tensor([0, 3, 2, 4]).cuda())


def test_errors():
    values, offsets = torch.ones(4, device="cuda"), offsets_of([4]).cuda()
    with pytest.raises(TypeError, match="status must be"):
        segment_reduce(values, offsets, "sum", status=new_status().long())
    with pytest.raises(ValueError, match="status on cuda:0"):
        segment_reduce(values, offsets, "sum", status=new_status().cpu())
    with pytest.raises(ValueError, match="on one GPU"):
        segment_reduce(values, [0, 4], "sum", status=new_status())
    with pytest.raises(ValueError, match="on cuda:0"):
        Csr(torch.eye(4).to_sparse_csr().cuda()).matvec(values.cpu())
    with pytest.raises(ValueError, match="x on cpu"):
        Csr(torch.eye(4).to_sparse_csr()).matvec(values)
    arrays = offsets_of([1, 2]).cuda(), torch.tensor([0, 1, 4], dtype=torch.int32).cuda(), values[:3]
    with pytest.raises(ValueError, match="row 1 has the index 4"):
        Csr(torch.sparse_csr_tensor(*arrays, (2, 4), check_invariants=False))


def matrices(dtype, index_type=torch.int32, lengths=(0, *SHORT, 0, 7001, 300_000), columns=900):
    """The same on the CPU and on the GPU."""
    offsets, count = offsets_of(lengths, index_type), sum(lengths)
    arrays = offsets, torch.randint(columns, (count,), dtype=index_type), torch.randn(count, dtype=dtype)
    shape = len(lengths), columns
    return [
        Csr(torch.sparse_csr_tensor(*(array.to(device) for array in arrays), shape, check_invariants=False))
        for device in ("cpu", "cuda")
    ]


@pytest.mark.parametrize("index_type", [torch.int32, torch.int64])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64, torch.complex128])
def test_products(dtype, index_type):
    host, device = matrices(dtype, index_type)
    scalars = {"alpha": 2 - 1j, "beta": 0.3j} if dtype.is_complex else {"alpha": -2, "beta": 0.3}
    for op in "nth":
        y, x = (torch.randn(length, dtype=dtype) for length in (host.shape if op == "n" else host.shape[::-1]))
        found = device.matvec(x.cuda(), op=op)
        assert found.is_cuda
        assert_same_bits(found, host.matvec(x, op=op))
        assert_same_bits(device.matvec(x.cuda(), y.cuda(), op=op, **scalars), host.matvec(x, y, op=op, **scalars))


def test_new_values_on_either_device():
    host, device = matrices(torch.float32, lengths=SHORT)
    values, x = torch.randn(sum(SHORT)), torch.randn(900)
    expected = host.with_values(values).matvec(x)
    assert_same_bits(device.with_values(values).matvec(x), expected)
    for matrix in (host, device):
        assert_same_bits(matrix.with_values(values.cuda()).matvec(x.cuda()), expected)


def test_a_matrix_and_segments_own_their_arrays():
    offsets, indices = torch.tensor([0, 2, 4]).cuda(), torch.tensor([1, 0, 1, 0]).cuda()
    values, x = torch.tensor([2.0, 1, 4, 3]).cuda(), torch.tensor([1.0, 10]).cuda()
    matrix = Csr(torch.sparse_csr_tensor(offsets, indices, values, (2, 2), check_invariants=False))
    other, segments = matrix.with_values(values), Segments(offsets, indices=indices, sources=2)
    for array in (offsets, indices, values):
        array.zero_()
    assert matrix.matvec(x).tolist() == other.matvec(x).tolist() == [21, 43]
    assert matrix.matvec(x, op="t").tolist() == [31, 42]
    assert segment_reduce(x, segments, "sum").tolist() == [11, 11]


def test_new_values_come_in_the_order_of_the_given_matrix():
    x, by_columns = torch.tensor([1.0, 10]).cuda(), torch.ones(2, 2).to_sparse_csc().cuda()
    assert Csr(by_columns).with_values(torch.tensor([1.0, 3, 2, 4]).cuda()).matvec(x).tolist() == [21, 43]
    coordinates = torch.tensor([[1, 0, 1, 0], [1, 1, 1, 0]]).cuda()
    unsorted = torch.sparse_coo_tensor(coordinates, torch.ones(4).cuda(), (2, 2), check_invariants=False)
    assert Csr(unsorted).with_values(torch.tensor([1.0, 2, 3, 4]).cuda()).matvec(x).tolist() == [24, 40]


def test_a_matrix_may_be_dropped_while_a_stream_still_needs_its_values():
    host, device = matrices(torch.float32, lengths=SHORT)
    values, x = torch.randn(sum(SHORT), device="cuda"), torch.randn(900, device="cuda")
    matrix = device.with_values(values)
    torch.zeros_like(values)  # Loads PyTorch's kernel.
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        # Loading a kernel and growing the allocator may wait.
        device.matvec(x)
        stall()
        product = matrix.matvec(x)
    del matrix
    successors = [torch.zeros_like(values) for _ in range(8)]
    stream.synchronize()
    assert_same_bits(product, host.with_values(values.cpu()).matvec(x.cpu()))
    assert not any(successor.any() for successor in successors)


def test_a_graph_replays_on_new_values():
    host, device = matrices(torch.float32, lengths=SHORT)
    values, x, graph = torch.zeros(sum(SHORT), device="cuda"), torch.randn(900, device="cuda"), torch.cuda.CUDAGraph()
    device.matvec(x)
    with torch.cuda.graph(graph):
        product = device.with_values(values).matvec(x)
    values.normal_()
    graph.replay()
    assert_same_bits(product, host.with_values(values.cpu()).matvec(x.cpu()))


def test_calls_go_on_the_current_stream_and_are_not_waited_for():
    offsets, short, status = offsets_of(RAGGED), offsets_of(SHORT).cuda(), new_status()
    values, segments = torch.zeros(sum(RAGGED), device="cuda"), Segments(offsets)
    host, device = matrices(torch.float32)

    def calls():
        sums = segment_reduce(values, segments, "sum"), segment_reduce(values, short, "sum", status=status)
        return *sums, device.matvec(values[:900])

    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        # Loading a kernel and growing the allocator may wait.
        values.fill_(0)
        calls()
        stall()
        values.fill_(1)
        ragged, unanalysed, product = calls()
        assert not stream.query()
        assert (ragged.tolist(), unanalysed.tolist()) == (RAGGED, SHORT)
        assert_same_bits(product, host.matvec(torch.ones(900)))


def test_segments_may_be_dropped_while_a_stream_still_needs_them():
    values, segments = torch.ones(sum(RAGGED), device="cuda"), Segments(offsets_of(RAGGED).cuda())
    other = offsets_of(RAGGED[::-1]).cuda()
    segment_reduce(values, segments, "sum")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        stall()
        sums = segment_reduce(values, segments, "sum")
    del segments
    successors = [Segments(other) for _ in range(4)]
    torch.cuda.synchronize()
    assert sums.tolist() == RAGGED
    assert segment_reduce(values, successors[0], "sum").tolist() == RAGGED[::-1]


def test_a_graph_replays_on_new_data():
    offsets, short, status = offsets_of(RAGGED), offsets_of(SHORT).cuda(), new_status()
    values, segments = torch.zeros(sum(RAGGED), device="cuda"), Segments(offsets.cuda())
    host, device = matrices(torch.float32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ragged = segment_reduce(values, segments, "mean_var")
        unanalysed = segment_reduce(values, short, "sum", status=status)
        product = device.matvec(values[:900])
        with pytest.raises(RuntimeError, match="before the capture"):
            segment_reduce(values, [0, 4], "sum")
    for lengths in (SHORT, SHORT[::-1]):
        values.normal_()
        short.copy_(offsets_of(lengths))
        graph.replay()
        assert_same_bits(ragged, segment_reduce(values.cpu(), offsets, "mean_var"))
        assert_same_bits(unanalysed, segment_reduce(values.cpu(), short.cpu(), "sum"))
        assert_same_bits(product, host.matvec(values[:900].cpu()))
        assert status.item() == -1
    short[5] = 0
    graph.replay()
    assert status.item() == 4


def test_fresh_threads_share_a_first_call():
    values, segments = torch.ones(sum(RAGGED), device="cuda"), Segments(offsets_of(RAGGED))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: segment_reduce(values, segments, "sum").tolist(), range(4))) == [RAGGED] * 4
