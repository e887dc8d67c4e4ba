"""Products and attention on a GPU have the bits of the CPU, gradients included."""

from functools import partial

import pytest
import torch
from cuda_support import assert_gradients_as_on_cpu, assert_same_bits

import foldsmith.torch as ft

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize(
    ("rows", "outputs", "inputs"),
    [(1, 1536, 576), (4, 4096, 4096), (8, 577, 1531), (128, 1536, 576), (2048, 2048, 1100), (20_000, 24, 40)],
)
def test_linear(rows, outputs, inputs, dtype):
    leaves = [torch.randn(shape).to(dtype) for shape in [(rows, inputs), (outputs, inputs), (outputs,)]]
    assert_gradients_as_on_cpu(ft.linear, leaves, [])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("queries", "keys", "width"), [(1, 3000, 128), (1024, 1024, 64), (77, 601, 80)])
def test_attention(queries, keys, width, dtype):
    leaves = [torch.randn(2, heads, rows, width).to(dtype) for heads, rows in [(6, queries), (2, keys), (2, keys)]]
    attend = partial(ft.scaled_dot_product_attention, enable_gqa=True)
    assert_gradients_as_on_cpu(partial(attend, is_causal=queries > 1), leaves, [])
    assert_gradients_as_on_cpu(attend, leaves, [torch.arange(keys) >= torch.tensor([0, 37]).view(2, 1, 1, 1)])


def test_a_layer_is_captured_in_a_graph():
    x, weight = torch.zeros(1, 4, 300, 64, device="cuda"), torch.randn(64, 64, device="cuda")

    def layer(x, weight):
        return ft.scaled_dot_product_attention(ft.linear(x, weight), x, x, is_causal=True)

    layer(x, weight)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = layer(x, weight)
    x.normal_()
    graph.replay()
    assert_same_bits(output, layer(x.cpu(), weight.cpu()))
