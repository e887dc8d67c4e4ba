"""A swapped model under PyTorch's exporters, and as `DTensor`s."""

import copy
import os
import sys
from datetime import timedelta

import onnxruntime
import pytest
import torch
from norm_modules import OwnNorm
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_module, distribute_tensor
from torch.distributed.tensor.parallel import SequenceParallel, parallelize_module
from torch.jit._script import script  # Later versions of PyTorch no longer offer it as `torch.jit.script`.

from foldsmith.torch import swap_norms, unswap_norms

# The exporters use parts of PyTorch that are deprecated, and TorchScript is one itself.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def swapped_model():
    model = nn.Sequential(nn.LayerNorm(40), nn.RMSNorm(40, 1e-6), OwnNorm(40)).eval()
    assert len(swap_norms(model)) == 3
    return model


def batch(*shape):
    return torch.randn(*shape, 40, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_keeps_the_bits(strict):
    model = swapped_model()
    program = torch.export.export(model, (batch(3),), dynamic_shapes=[{0: torch.export.Dim("rows")}], strict=strict)
    assert sum(str(node.target).startswith("foldsmith.") for node in program.graph.nodes) == 3
    assert torch.equal(program.module()(batch(7)), model(batch(7)))


def test_onnx_gets_the_modules_own_operators(tmp_path):
    model, x = swapped_model(), batch(3)
    torch.onnx.export(model, (x,), tmp_path / "model.onnx", input_names=["x"], verbose=False)
    (y,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(y), model(x))
    assert "Foldsmith" in model(x).grad_fn.name()


def test_scripting_says_to_undo_the_swap():
    model = swapped_model()
    with pytest.raises(NotImplementedError, match="unswap_norms"):
        script(model)
    assert len(unswap_norms(model)) == 3
    assert torch.equal(script(model)(batch(3)), model(batch(3)))


def compare_with_one_process(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2, timeout=timedelta(seconds=120))
    mesh = init_device_mesh("cpu", (2,))
    # The processes get 3 and 2 positions of the sequence.
    whole, x, grad = swapped_model(), batch(2, 5).requires_grad_(), batch(2, 5).flip(0)
    expected = whole(x)
    expected_grads = torch.autograd.grad(expected, [x, *whole.parameters()], grad)

    model = parallelize_module(copy.deepcopy(whole), mesh, {"*": SequenceParallel()})
    shards = distribute_tensor(x.detach(), mesh, [Shard(1)]).requires_grad_()
    y = model(shards)
    assert y.placements == (Shard(1),) and torch.equal(y.full_tensor(), expected)
    grads = torch.autograd.grad(y, [shards, *model.parameters()], distribute_tensor(grad, mesh, [Shard(1)]))
    assert torch.equal(grads[0].full_tensor(), expected_grads[0])
    torch.testing.assert_close([each.full_tensor() for each in grads], list(expected_grads))

    # Rows that are split between processes are left to PyTorch.
    split_rows = distribute_tensor(x.detach(), mesh, [Shard(2)])
    torch.testing.assert_close(distribute_module(copy.deepcopy(whole), mesh)(split_rows).full_tensor(), expected)
    distributed.destroy_process_group()


def test_sequence_parallelism_gives_the_bits_of_one_process(tmp_path):
    torch.multiprocessing.spawn(compare_with_one_process, ((tmp_path / "store").as_uri(),), nprocs=2)
