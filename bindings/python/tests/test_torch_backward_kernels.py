"""Counts the kernels of each backward pass."""

import math

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import foldsmith.torch as ft

TARGET = torch.tensor([0, 3, -100])
# Each with the number of fused kernels in its backward pass.
CALLS = {
    "sum": (0, lambda x, w, b: ft.sum(x, 1)),
    "mean": (1, lambda x, w, b: ft.mean(x, 1)),
    "nansum": (1, lambda x, w, b: ft.nansum(x, 1)),
    "nanmean": (1, lambda x, w, b: ft.nanmean(x, 1)),
    "prod": (1, lambda x, w, b: ft.prod(x, 1)),
    "logsumexp": (1, lambda x, w, b: ft.logsumexp(x, 1)),
    "amax": (1, lambda x, w, b: ft.amax(x, 1)),
    "amin": (1, lambda x, w, b: ft.amin(x)),
    "max": (1, lambda x, w, b: ft.max(x, 0).values),
    "var": (1, lambda x, w, b: ft.var(x, 1)),
    "std": (1, lambda x, w, b: ft.std(x, 0)),
    "std_mean": (1, lambda x, w, b: ft.std_mean(x, 1)),
    "mean of var_mean": (1, lambda x, w, b: ft.var_mean(x, 1)[1]),
    "l1": (1, lambda x, w, b: ft.vector_norm(x, 1, 1)),
    "l2": (1, lambda x, w, b: ft.vector_norm(x, 2, 1)),
    "absmax": (1, lambda x, w, b: ft.vector_norm(x, math.inf, 1)),
    "softmax": (1, lambda x, w, b: ft.softmax(x, 1)),
    "log_softmax": (1, lambda x, w, b: ft.log_softmax(x, 1)),
    "cross_entropy": (1, lambda x, w, b: ft.cross_entropy(x, TARGET, w.detach(), label_smoothing=0.1)),
    "batch_norm in training": (1, lambda x, w, b: ft.batch_norm(x, None, None, w, b, training=True)),
    "batch_norm in eval": (1, lambda x, w, b: ft.batch_norm(x, b.detach(), w.detach(), w, b)),
    "layer_norm without parameters": (1, lambda x, w, b: ft.layer_norm(x, [4])),
    "layer_norm": (2, lambda x, w, b: ft.layer_norm(x, [4], w, b)),
    "rms_norm": (2, lambda x, w, b: ft.rms_norm(x, [4], w)),
    "group_norm": (2, lambda x, w, b: ft.group_norm(x, 2, w, b)),
}


class Kernels(TorchDispatchMode):
    """Lists the operators that do more than make a view."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if not operator.is_view:
            self.names.append(operator.name())
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", CALLS)
def test_a_backward_pass_runs_only_its_fused_kernels(name):
    expected, call = CALLS[name]
    leaves = [torch.rand(shape, dtype=torch.bfloat16, requires_grad=True) for shape in ([3, 4], [4], [4])]
    outputs = call(*leaves)
    grads = [torch.ones_like(each) for each in (outputs if isinstance(outputs, tuple) else [outputs])]
    with Kernels() as kernels:
        torch.autograd.grad(outputs, leaves, grads, allow_unused=True)
    assert kernels.names == ["foldsmith::_gradient"] * expected
