"""The operators of `foldsmith.torch` under PyTorch's own checks and its compiler."""

import functools

import pytest
import torch

import foldsmith
import foldsmith.torch as ft

# PyTorch's compiler uses parts of PyTorch that are deprecated, and raises a warning that it means to hide.
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch", "ignore::FutureWarning:torch", "ignore:The .grad attribute"
)

FLOAT_REDUCTIONS = ("sum", "mean", "prod", "nansum", "nanmean", "logsumexp", "l1", "l2", "absmax", "amax", "amin")


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype).requires_grad_()


X, HALF, ROW = leaf(4, 3).detach().t().requires_grad_(), leaf(3, 4, dtype=torch.bfloat16), leaf(4)
IMAGES = leaf(2, 3, 5, 4).detach().permute(0, 3, 1, 2).requires_grad_()
HEADS = leaf(1, 4, 5, 8), leaf(1, 2, 3, 8), leaf(1, 2, 3, 8)
ARGUMENTS = {
    **{name: (X, [1], at % 2 == 0, torch.float32) for at, name in enumerate(FLOAT_REDUCTIONS)},
    **{name: (X, [0], False, torch.int64) for name in ("argmax", "argmin")},
    **{name: (X, [0, 1], True, torch.bool) for name in ("any", "all")},
    "var_mean": (X, [0], False, 1.0),
    "std_mean": (HALF, [1], True, 0.0),
    "softmax": (X, [0]),
    "log_softmax": (HALF, [-1]),
    "rms_norm": (HALF, [-1], ROW, 1e-6),
    "layer_norm": (X, [1], None, ROW, 1e-5),
    "_mantissa_prod": (X.detach(), [0]),
    "offset_rms_norm": (HALF, [-1], ROW, 1.0, 1e-6),
    "group_norm": (IMAGES, 2, ROW, None, 1e-5),
    "batch_norm": (IMAGES, None, ROW, torch.zeros(4), torch.ones(4), True, 0.1, 1e-5),
    "cross_entropy": (X, torch.tensor([3, -100, 0]), ROW.detach(), -100, 0.1, "mean", torch.float32),
    "matmul": (X, leaf(4, 5), leaf(5)),
    "attention": (*HEADS, torch.tensor([True, False, True]), True, None),
    "_attention_gradients": (*(each.detach() for each in HEADS), None, *[HEADS[0].detach()] * 2, False, 0.5),
    "topk": (X, 2, 1, False),
    "sum_by_index": (HALF, torch.tensor([4, 0, 4]), 5, torch.float32, True),
    "select_rows": (X, torch.tensor([2, 0, 2]), 0),
    "_pick": (X, 0, torch.tensor([[0, 2, 1, 1]])),
    "_gradient": ("std", [X.detach(), ROW.detach()], [True, True, False, False], [1.0], [0], torch.float16, None, None),
}
REGISTERED = [name.split("::")[1] for name in torch._C._dispatch_get_all_op_names() if name.startswith("foldsmith::")]


@pytest.mark.parametrize("name", sorted({*REGISTERED, *ARGUMENTS}))
def test_opcheck(name):
    outcomes = torch.library.opcheck(getattr(torch.ops.foldsmith, name).default, ARGUMENTS[name])
    assert set(outcomes.values()) == {"SUCCESS"}


def results_and_gradients(function, inputs):
    results = function(*inputs)
    floats = [result for result in results if result.requires_grad]
    grads = [leaf(*result.shape, dtype=result.dtype).detach() for result in floats]
    return [*results, *torch.autograd.grad(floats, inputs, grads)]


def test_one_graph_serves_every_shape():
    def everything(x, weight):
        y = ft.softmax(ft.layer_norm(ft.rms_norm(x, x.shape[-1:], weight), weight.shape, weight, weight), 0)
        spreads = [ft.std(y, 0), *ft.var_mean(x, (0, 1), correction=0), ft.vector_norm(y, dim=1)]
        others = [ft.sum(y.half(), 1, dtype=torch.float32), ft.mean(y), ft.logsumexp(y, -1), ft.log_softmax(x, 1)]
        return [*spreads, *others, ft.prod(y, 1), ft.amin(y), ft.max(y, 1).values, ft.argmin(y), ft.any(x > 2, 0)]

    compiled = torch.compile(everything, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows, width, stance in [(3, 5, "default"), (7, 4, "fail_on_recompile"), (2, 9, "fail_on_recompile")]:
        inputs = [leaf(rows, width), leaf(width)]
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(*(results_and_gradients(each, inputs) for each in (compiled, everything)))


def test_one_graph_serves_the_loss_and_the_channel_norms():
    def step(x, weight, target, running):
        y = ft.group_norm(ft.batch_norm(x, *running, weight, weight, training=True), 2, weight, weight)
        y = ft.batch_norm(y, *running, weight)
        return [ft.cross_entropy(y, target), ft.cross_entropy(y, target, running[1], label_smoothing=0.1)]

    compiled = torch.compile(step, backend="aot_eager", fullgraph=True, dynamic=True)
    for batch, length, stance in [(3, 5, "default"), (6, 7, "fail_on_recompile")]:
        inputs, target, outcomes = [leaf(batch, 4, length), leaf(4)], torch.arange(batch * length).view(batch, -1), []
        for each in (compiled, step):
            running = [torch.zeros(4), torch.ones(4)]
            function = functools.partial(each, target=target % 4, running=running)
            with torch.compiler.set_stance(stance):
                outcomes.append([*results_and_gradients(function, inputs), *running])
        torch.testing.assert_close(*outcomes)
    with pytest.raises(IndexError, match="out of range"):
        compiled(*inputs, target + 0, running)


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_shapes_that_depend_on_data():
    def function(x):
        kept = ft.rms_norm(x[x[:, 0] > 0], [4])
        return [ft.mean(kept, 0), ft.var(kept, 0), ft.amax(kept)]

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(*(results_and_gradients(each, [leaf(20, 4)]) for each in (compiled, function)))


def test_compiled_graphs_of_other_versions_are_not_reused():
    assert foldsmith.__version__ in torch.compiler.config.cache_key_tag


def test_inductor_keeps_the_bits():
    model = torch.nn.Sequential(torch.nn.LayerNorm(600), torch.nn.RMSNorm(600))
    assert len(ft.swap_norms(model)) == 2

    def function(x, *parameters):
        return [ft.log_softmax(model(x), -1)]

    compiled = torch.compile(function, fullgraph=True, dynamic=True)
    for rows in (3, 40):
        inputs = [leaf(rows, 600), *model.parameters()]
        found, expected = (results_and_gradients(each, inputs) for each in (compiled, function))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
