"""These tests need an NVIDIA GPU, PyTorch and CuPy, and fail without them. Plain `pytest` leaves them out."""

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded_gpu():
    torch.cuda.init()
    torch.manual_seed(0)
    yield
    # A kernel's fault shows only now, and belongs to this test.
    torch.cuda.synchronize()
