import copy
import itertools
import pickle

import pytest
import torch
from torch import nn

import foldsmith
from foldsmith.torch import swap_norms


class OwnNorm(nn.Module):
    """Its result has the wider of the two types."""

    def __init__(self, width):
        super().__init__()
        self.weight = nn.Parameter(torch.linspace(0.5, 2, width))
        self.variance_epsilon = 1e-3

    def scaled(self, x):
        return (x.float() / (x.float().square().mean(-1, keepdim=True) + self.variance_epsilon).sqrt()).to(x.dtype)

    def forward(self, x):
        return self.scaled(x) * self.weight


class KeepsInputType(OwnNorm):
    def forward(self, x):
        return super().forward(x).to(x.dtype)


class AddsOne(OwnNorm):
    def forward(self, x):
        return self.scaled(x) * (1 + self.weight)


class Centres(OwnNorm):
    def forward(self, x):
        return super().forward(x - x.mean(-1, keepdim=True))


class AddsEpsilonLast(OwnNorm):
    def forward(self, x):
        return x / (x.square().mean(-1, keepdim=True).sqrt() + self.variance_epsilon) * self.weight


class Gated(OwnNorm):
    def forward(self, x, gate=None):
        return super().forward(x if gate is None else x * gate)


class ChannelsFirst(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


def rows(width=600):
    return torch.randn(5, width, generator=torch.Generator().manual_seed(0))


def test_a_model_keeps_its_results_parameters_and_hooks():
    model = nn.Sequential(nn.LayerNorm(600), nn.Linear(600, 600), nn.Sequential(OwnNorm(600), nn.RMSNorm(600)))
    original, parameters, calls = copy.deepcopy(model), dict(model.named_parameters()), []
    model[2][0].register_forward_hook(lambda *_: calls.append("hook"))
    random_state = torch.get_rng_state()

    assert swap_norms(model) == ["0", "2.0", "2.1"]
    assert swap_norms(model) == []
    assert calls == [] and torch.equal(torch.get_rng_state(), random_state)
    assert all(model.get_parameter(name) is parameters[name] for name in model.state_dict())
    assert isinstance(model[0], nn.LayerNorm) and isinstance(model[2][0], OwnNorm)

    outputs = [each(rows()) for each in (model, original)]
    assert calls == ["hook"]
    torch.testing.assert_close(*outputs)
    gradients = [
        torch.autograd.grad(y, m.parameters(), rows()) for y, m in zip(outputs, (model, original), strict=True)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("duplicate", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@torch.no_grad()
def test_swapped_modules_and_their_copies_run_foldsmith(duplicate):
    model = nn.ModuleList([nn.LayerNorm(600), nn.RMSNorm(600, 1e-6), OwnNorm(600)])
    swap_norms(model)
    layer, rms, own = duplicate(model)
    assert torch.equal(layer(rows()), foldsmith.layer_norm(rows()))
    assert torch.equal(rms(rows()), foldsmith.rms_norm(rows()))
    assert torch.equal(own(rows()), foldsmith.rms_norm(rows(), own.weight, 1e-3))


@pytest.mark.parametrize("kind", [OwnNorm, KeepsInputType])
def test_mixed_types_give_what_the_class_gave(kind):
    original, swapped = kind(8), kind(8)
    assert swap_norms(swapped) == [""]
    for input_type, weight_type in itertools.product([torch.float32, torch.bfloat16], repeat=2):
        found, expected = (module.to(weight_type)(rows(8).to(input_type)) for module in (swapped, original))
        torch.testing.assert_close(found, expected, rtol=2e-2, atol=0)


def test_a_swapped_class_compiles():
    module = OwnNorm(8)
    swap_norms(module)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(rows(8).bfloat16()), module(rows(8).bfloat16()))


def test_lookalikes_are_left_alone():
    wrapped = nn.LayerNorm(8)
    wrapped.forward = wrapped.forward
    others = [kind(8) for kind in (AddsOne, Centres, AddsEpsilonLast, Gated)]
    assert swap_norms(nn.ModuleList([*others, ChannelsFirst(8, bias=False), wrapped])) == []


def test_a_model_without_data_can_be_swapped():
    with torch.device("meta"):
        module = OwnNorm(8)
        assert swap_norms(module) == [""]
    assert module.weight.is_meta
