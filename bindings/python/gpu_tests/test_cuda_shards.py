import pytest
import torch

from foldsmith import shard


def test_a_shard_on_a_gpu_is_refused():
    x = torch.ones(8, device="cuda")
    with pytest.raises(ValueError, match="computed on the CPU"):
        shard(x, "sum", offset=0)
    with pytest.raises(ValueError, match="computed on the CPU"):
        shard(x.cpu(), "sum", offset=0).finish(like=x)
