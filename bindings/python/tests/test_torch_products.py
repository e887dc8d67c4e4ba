"""`matmul`, `linear` and `scaled_dot_product_attention`, against PyTorch in float64."""

from functools import partial

import pytest
import torch
from torch.nn import functional

import foldsmith.torch as ft

TOLERANCES = {torch.bfloat16: 2e-2, torch.float32: 3e-6, torch.float64: 1e-13}


def normals(*shapes, dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def output_and_gradients(function, inputs):
    leaves = [each.detach().requires_grad_() for each in inputs]
    output = function(*leaves)
    grad = (torch.arange(output.numel()).view(output.shape) % 4 - 1.5).to(output)
    return output.detach(), *torch.autograd.grad(output, leaves, grad)


def assert_as_pytorch(own, theirs, inputs):
    exact = output_and_gradients(theirs, [each.double() for each in inputs])
    for found, expected in zip(output_and_gradients(own, inputs), exact, strict=True):
        assert found.dtype == inputs[0].dtype
        allowed = TOLERANCES[found.dtype] * max([1, *expected.abs().flatten().tolist()])
        torch.testing.assert_close(found.double(), expected, rtol=0, atol=allowed)


def assert_equal(found, expected):
    assert all(torch.equal(a, b) for a, b in zip(found, expected, strict=True))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "shapes",
    [
        [(40,), (40,)],
        [(40,), (3, 40, 5)],
        [(2, 9, 40), (40,)],
        [(2, 9, 40), (40, 21)],
        [(2, 1, 9, 40), (3, 40, 21)],
        [(0, 4), (4, 3)],
    ],
)
def test_matmul_and_its_gradients(shapes, dtype):
    assert_as_pytorch(ft.matmul, torch.matmul, normals(*shapes, dtype=dtype))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shapes", [[(2, 9, 40), (21, 40), (21,)], [(40,), (21, 40), (21,)], [(9, 40), (40,)]])
def test_linear_and_its_gradients(shapes, dtype):
    assert_as_pytorch(ft.linear, functional.linear, normals(*shapes, dtype=dtype))


def test_a_weight_gradient_has_the_same_bits_on_any_thread_count():
    inputs, before, outcomes = normals((8, 2500, 24), (10, 24), (10,)), torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            outcomes.append(output_and_gradients(ft.linear, inputs))
    finally:
        torch.set_num_threads(before)
    assert_equal(outcomes[0], outcomes[1])
    assert_equal(outcomes[0], outcomes[2])


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(2, 3, 20, 8), (2, 3, 33, 8), (2, 3, 33, 5)], {}),
        ([(1, 6, 20, 8), (1, 2, 33, 8), (1, 2, 33, 8)], {"is_causal": True, "enable_gqa": True, "scale": 0.7}),
        ([(20, 8), (33, 8), (33, 5)], {"attn_mask": torch.arange(33) % 3 > 0}),
        ([(2, 2, 3, 20, 8), (2, 1, 1, 33, 8), (2, 1, 1, 33, 8)], {"attn_mask": torch.arange(33.0).expand(20, 33) / 8}),
    ],
)
def test_attention_and_its_gradients(shapes, options, dtype):
    def attend(function, *inputs):
        mask = options.get("attn_mask")
        typed = {"attn_mask": mask.to(inputs[0])} if mask is not None and mask.is_floating_point() else {}
        return function(*inputs, **options | typed)

    own, theirs = (partial(attend, module.scaled_dot_product_attention) for module in (ft, functional))
    assert_as_pytorch(own, theirs, normals(*shapes, dtype=dtype))


def test_a_product_has_second_derivatives():
    inputs = [each.requires_grad_() for each in normals((2, 3, 4), (5, 4), (5,), dtype=torch.float64)]
    assert torch.autograd.gradgradcheck(ft.linear, inputs)


def test_what_attention_lacks_is_refused():
    inputs = [each.requires_grad_() for each in normals((3, 4), (5, 4), (5, 4))]
    with pytest.raises(ValueError, match="no dropout"):
        ft.scaled_dot_product_attention(*inputs, dropout_p=0.1)
    with pytest.raises(ValueError, match="no gradient for attn_mask"):
        ft.scaled_dot_product_attention(*inputs, torch.zeros(3, 5, requires_grad=True))
    (grad,) = torch.autograd.grad(ft.scaled_dot_product_attention(*inputs).sum(), inputs[0], create_graph=True)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        grad.sum().backward()
    with pytest.raises(TypeError, match=r"input is torch.float32, other is torch.float64"):
        ft.matmul(inputs[0], inputs[1].double().T)


def layer(x, weight, bias):
    heads = ft.linear(x, weight, bias).unflatten(-1, (3, 8)).transpose(1, 2)
    return ft.scaled_dot_product_attention(heads, heads[:, :1], heads[:, 1:2], is_causal=True, enable_gqa=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_compiled_layer_has_the_same_bits():
    inputs, compiled = normals((2, 9, 40), (24, 40), (24,)), torch.compile(layer, backend="aot_eager", fullgraph=True)
    assert_equal(output_and_gradients(compiled, inputs), output_and_gradients(layer, inputs))


def test_autocast_narrows_the_operands_as_it_does_pytorchs():
    inputs = normals((2, 9, 40), (24, 40), (24,))
    with torch.autocast("cpu", torch.bfloat16):
        found = layer(*inputs)
    assert torch.equal(found, layer(*(each.bfloat16() for each in inputs)))
