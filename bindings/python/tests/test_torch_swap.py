import copy
import itertools
import pickle
import pickletools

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


class GivesSingles(OwnNorm):
    def forward(self, x):
        return self.weight * self.scaled(x.float())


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


class Renamed(nn.RMSNorm):
    pass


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


@pytest.mark.parametrize("kind", [nn.LayerNorm, nn.RMSNorm, Renamed])
def test_a_second_swap_changes_nothing(kind):
    module = kind(8, eps=1e-6)
    assert swap_norms(module) == [""]
    assert swap_norms(module) == []
    assert type(pickle.loads(pickle.dumps(module))) is type(module)


@pytest.mark.parametrize("duplicate", [lambda m: m, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@torch.no_grad()
def test_swapped_modules_and_their_copies_run_foldsmith(duplicate):
    model = nn.ModuleList([nn.LayerNorm(600), nn.RMSNorm(600, 1e-6), OwnNorm(600)])
    swap_norms(model)
    layer, rms, own = duplicate(model)
    assert torch.equal(layer(rows()), foldsmith.layer_norm(rows()))
    assert torch.equal(rms(rows()), foldsmith.rms_norm(rows()))
    assert torch.equal(own(rows()), foldsmith.rms_norm(rows(), own.weight, 1e-3))


# These stand in users' files. Never change one; add to them.
STORED_TAGS = [
    (nn.LayerNorm, "layer_norm"),
    (nn.RMSNorm, "rms_norm"),
    (KeepsInputType, "own_rms_norm variance_epsilon"),
    (
        OwnNorm,
        (
            "own_rms_norm variance_epsilon bfloat16,float16,float32 bfloat16,float32,float32 bfloat16,float64,float64 "
            "float16,bfloat16,float32 float16,float32,float32 float16,float64,float64 float32,float64,float64"
        ),
    ),
]


@pytest.mark.parametrize(("kind", "tag"), STORED_TAGS)
def test_a_pickle_has_only_the_loader_and_a_tag(kind, tag):
    module = kind(8)
    swap_norms(module)
    assert module.__reduce_ex__(2)[1] == (kind, tag)
    stored = [str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(module, 2))]
    assert [text for text in stored if "foldsmith" in text.lower()] == ["foldsmith.torch _load_swapped"]


@pytest.mark.parametrize(("kind", "tag"), STORED_TAGS)
def test_stored_pickles_open(kind, tag):
    module = kind(8)
    loaded = pickle.loads(
        f"cfoldsmith.torch\n_load_swapped\n(c{kind.__module__}\n{kind.__name__}\nV{tag}\ntR.".encode()
    )
    loaded.__setstate__(module.__getstate__())
    swap_norms(module)
    torch.testing.assert_close(loaded(rows(8).bfloat16()), module(rows(8).bfloat16()), rtol=0, atol=0)


def test_a_tag_of_a_later_release_is_refused():
    with pytest.raises(ValueError, match="later release"):
        pickle.loads(b"cfoldsmith.torch\n_load_swapped\n(ctorch.nn\nGroupNorm\nVgroup_norm\ntR.")


@pytest.mark.parametrize(("kind", "name"), [(nn.LayerNorm, "input"), (nn.RMSNorm, "x"), (OwnNorm, "x")])
def test_the_argument_keeps_its_name(kind, name):
    module = kind(8)
    swap_norms(module)
    for each in (module, pickle.loads(pickle.dumps(module))):
        assert torch.equal(each(**{name: rows(8)}), module(rows(8)))


@torch.no_grad()
def test_an_encoders_norms_run_without_its_fast_path():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder, x = nn.TransformerEncoder(layer, 1).eval(), rows(8)[None]
    swap_norms(encoder)
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.profiler.profile(acc_events=True) as profile:
            encoder(x, src_key_padding_mask=torch.arange(5)[None] > 3)
    finally:
        torch.backends.mha.set_fastpath_enabled(True)
    assert [event.name for event in profile.events()].count("foldsmith::layer_norm") == 2


@pytest.mark.parametrize("kind", [OwnNorm, KeepsInputType, GivesSingles])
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
    assert torch.equal(compiled(x=rows(8)), module(rows(8)))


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
