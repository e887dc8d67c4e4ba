import math

import pytest
import torch
from cuda_support import assert_same_bits, stall

import foldsmith.torch as ft
from foldsmith import reduce, reduce_many

# More tensors than one launch holds, and one with more chunks than a workgroup merges at once.
LENGTHS = [20_000_001, 0, 16384, *(1 + at * at % 70_001 for at in range(340))]


def tensors(dtype, lengths=LENGTHS):
    """Every other one is not aligned to 16 bytes."""
    torch.manual_seed(0)
    return [(torch.randn(n + at % 2, device="cuda") * 9).to(dtype)[at % 2 :] for at, n in enumerate(lengths)]


def parameters_with(gradients):
    made = [torch.nn.Parameter(torch.empty_like(gradient)) for gradient in gradients]
    for parameter, gradient in zip(made, gradients, strict=True):
        parameter.grad = gradient
    return made


@pytest.mark.parametrize(
    ("op", "dtype"), [("l2", "bfloat16"), ("sum", "float32"), ("var", "float16"), ("l2", "float64"), ("max", "int8")]
)
def test_each_tensor_has_the_cpus_bits(op, dtype):
    given = tensors(getattr(torch, dtype))
    assert_same_bits(reduce_many(given, op), torch.stack([reduce(x.cpu(), op) for x in given]))


def test_types_and_layouts_mix_but_devices_do_not():
    x = torch.randn(300, 500, device="cuda")
    given = [x.T, x.bfloat16(), x[0, 0], x.bfloat16()[::2]]
    assert_same_bits(reduce_many(given, "argmax"), torch.stack([reduce(x.cpu(), "argmax") for x in given]))
    with pytest.raises(ValueError, match="array 1 is on cpu"):
        reduce_many([x, x.cpu()], "sum")


@pytest.mark.parametrize("order", [2, 1, math.inf, 3])
@pytest.mark.parametrize("dtypes", [["float32"], ["bfloat16"], ["float16", "bfloat16", "float64"]])
def test_clipped_gradients_have_the_cpus_bits(order, dtypes):
    values = tensors(torch.float32, [576, 300_000, 1, 70_001, 9000, 33])
    gradients = [x.to(getattr(torch, dtypes[at % len(dtypes)])) for at, x in enumerate(values)]
    on_cpu = [x.cpu() for x in gradients]
    on_both = [x.cpu() if at % 3 == 1 else x.clone() for at, x in enumerate(gradients)]
    expected = ft.clip_grad_norm_(parameters_with(on_cpu), 0.7, order)
    for given in (gradients, on_both):
        total = ft.clip_grad_norm_(parameters_with(given), 0.7, order)
        assert total.is_cuda
        assert_same_bits((total, *given), (expected, *on_cpu))


def test_clipping_does_not_wait_and_can_be_captured():
    gradients = tensors(torch.bfloat16, LENGTHS[2:])
    parameters, originals = parameters_with(gradients), [x.clone() for x in gradients]
    expected = (ft.clip_grad_norm_(parameters, 0.7), *(x.clone() for x in gradients))
    stall()
    ft.clip_grad_norm_(parameters, 0.7)
    assert not torch.cuda.current_stream().query()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = ft.clip_grad_norm_(parameters, 0.7)
    torch._foreach_copy_(gradients, originals)
    graph.replay()
    assert_same_bits((total, *gradients), expected)
