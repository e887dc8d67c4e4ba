import cupy
import pytest
import torch
import torch.distributed as dist

import foldsmith
import foldsmith.distributed
from foldsmith import reduce, reduce_stream, shard


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("op", ["sum", "var", "logsumexp", "argmax"])
@pytest.mark.parametrize("axis", [0, (0, 1), (0, 2)])
def test_a_state_from_the_gpu_is_the_cpus_and_merges_with_one(op, axis, dtype):
    x = torch.randn(3000, 6, 5).to(dtype)
    on_gpu = x.cuda()[1234:]
    state = shard(on_gpu, op, axis, offset=1234, total=3000)
    assert state.to_bytes() == shard(x[1234:], op, axis, offset=1234, total=3000).to_bytes()
    state.merge(shard(x[:1234], op, axis, offset=0))
    result = state.finish(like=on_gpu)
    assert result.device == on_gpu.device
    assert torch.equal(result.cpu(), reduce(x, op, axis))


def test_a_shard_follows_the_work_on_the_current_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(4096, device="cuda")
        shard(x, "sum", offset=0)  # Loading a kernel may wait for the GPU, which would hide a wrong order.
        torch.cuda._sleep(200_000_000)
        x += 1
        assert shard(x, "sum", offset=0).finish() == 4096


def test_a_stream_of_chunks_gives_a_result_on_their_device():
    x = torch.randn(5000, 4)
    expected = reduce(x, "mean_var", 0)
    of_torch = reduce_stream(x.cuda().split(700), "mean_var", 0)
    of_cupy = reduce_stream((cupy.asarray(chunk.numpy()) for chunk in x.split(700)), "mean_var", 0)
    for tensor, array, wanted in zip(of_torch, of_cupy, expected, strict=True):
        assert tensor.is_cuda
        assert torch.equal(tensor.cpu(), wanted)
        assert isinstance(array, cupy.ndarray)
        assert (array.get() == wanted.numpy()).all()


def test_an_empty_shard():
    x = torch.ones(0, 3, device="cuda")
    assert shard(x, "sum", 0, offset=0).finish(like=x).tolist() == [0, 0, 0]


def test_a_rank_reduces_its_tensor_on_the_device(tmp_path):
    x = torch.randn(3000, 4)
    dist.init_process_group("gloo", init_method=f"file://{tmp_path / 'store'}", rank=0, world_size=1)
    try:
        result = foldsmith.distributed.reduce(x.cuda(), "l2", 0)
    finally:
        dist.destroy_process_group()
    assert result.is_cuda
    assert torch.equal(result.cpu(), reduce(x, "l2", 0))


def test_a_cpu_target_cannot_read_a_cuda_tensor():
    with pytest.raises(ValueError, match="cannot read"):
        shard(torch.ones(8, device="cuda"), "sum", offset=0, target="interpreter")
