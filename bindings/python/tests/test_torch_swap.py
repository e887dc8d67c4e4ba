import contextlib
import copy
import itertools
import pickle
import pickletools
from pathlib import Path

import pytest
import torch
from norm_modules import (
    AddsEpsilonLast,
    AddsOne,
    Centres,
    ChannelsFirst,
    ChannelsFirstForImages,
    Clamps,
    FollowsWeightType,
    Gated,
    GivesSingles,
    KeepsInputType,
    MayClamp,
    OwnNorm,
    Renamed,
    written_as,
)
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrize

import foldsmith
from foldsmith.torch import swap_norms, unswap_norms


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
    (OwnNorm, "traced_rms_norm"),
]


@pytest.mark.parametrize(("kind", "tag"), [each for each in STORED_TAGS if not each[1].startswith("own_")])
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


# The first release wrote this file: `torch.save` of an input `x`, its swapped `modules`, and their `results` for `x` as
# float32 and bfloat16. Never write it again.
FIRST_RELEASE = Path(__file__).parent / "data" / "swapped_by_first_release.pt"


def test_the_first_releases_pickles_give_the_same_bits():
    stored = torch.load(FIRST_RELEASE, weights_only=False)
    assert len(stored["results"]) == 7
    for name, expected in stored["results"].items():
        module = stored["modules"][name]
        assert type(module).__name__ == f"Foldsmith{name}"
        found = [module(stored["x"].to(dtype)) for dtype in (torch.float32, torch.bfloat16)]
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_lookalike_that_the_first_release_swapped_opens_as_itself():
    module = torch.load(FIRST_RELEASE, weights_only=False)["modules"]["Clamps"]
    assert type(module) is Clamps
    assert torch.equal(module(rows(40) * 1e5), Clamps(40)(rows(40) * 1e5))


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


@pytest.mark.parametrize("kind", [OwnNorm, KeepsInputType, GivesSingles, FollowsWeightType])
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


def test_a_compiled_module_still_hands_other_calls_to_the_original():
    original, module = MayClamp(8), MayClamp(8)
    swap_norms(module)
    compiled = torch.compile(module, backend="eager", fullgraph=True)
    assert torch.equal(compiled(rows(8)), module(rows(8)))
    original.limit = module.limit = 0.5
    assert torch.equal(compiled(rows(8)), original(rows(8)))


def test_a_class_that_adds_one_to_its_weight_runs_foldsmith():
    original, module, x = AddsOne(600), AddsOne(600), rows().requires_grad_()
    assert swap_norms(module) == [""]
    module = pickle.loads(pickle.dumps(module))
    expected = foldsmith.rms_norm(rows(), 1 + module.weight.detach(), 1e-3)
    with torch.no_grad():
        assert torch.equal(module(x), expected)
    for create_graph in (False, True):
        found, exact = (
            torch.autograd.grad(each(x), (x, each.weight), rows().flip(0), create_graph=create_graph)
            for each in (module, original)
        )
        torch.testing.assert_close(found, exact, rtol=1e-4, atol=1e-4)
    assert torch.equal(torch.compile(module, backend="aot_eager", fullgraph=True)(x), expected)


def test_lookalikes_are_left_alone():
    wrapped = nn.LayerNorm(8)
    wrapped.forward = wrapped.forward
    others = [kind(8) for kind in (Centres, AddsEpsilonLast, Gated, Clamps)]
    assert swap_norms(nn.ModuleList([*others, ChannelsFirst(8, bias=False), wrapped])) == []


def rstd(x, eps):
    return (x.pow(2).mean(-1, keepdim=True) + eps).rsqrt()


def runs_foldsmith(module, x):
    return "Foldsmith" in module(x).grad_fn.name()


def checks_its_width(x, w, eps):
    assert x.size(-1) == w.shape[0]
    return x * rstd(x, eps) * w


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, w, eps: w * x / torch.sqrt(eps + torch.mean(x * x, axis=-1, keepdim=True)),
        lambda x, w, eps: x * (1 / ((x**2).sum(dim=[-1])[..., None] / x.shape[-1] + eps) ** 0.5) * w,
        lambda x, w, eps: x * torch.pow(x.square().mean(x.dim() - 1).unsqueeze(-1) + eps, -0.5) * w,
        lambda x, w, eps: x / (x.norm(2, -1, True) ** 2 + 8 * eps).sqrt() * 8**0.5 * w.to(x.device, x.dtype),
        lambda x, w, eps: functional.rms_norm(x.float(), x.shape[-1:], w.float(), eps).type_as(x),
        lambda x, w, eps: torch.rms_norm(x.contiguous(), w.shape, eps=eps) * w,
        checks_its_width,
        lambda x, w, eps: (x.float() * rstd(x.float(), eps) * (1.0 + w.float())).type_as(x),
        lambda x, w, eps: functional.rms_norm(x, w.shape, w + 1, eps),
    ],
)
def test_each_way_to_write_an_rms_norm_is_swapped(formula):
    module = written_as(formula)
    expected = module(rows(8))
    assert swap_norms(module) == [""] and runs_foldsmith(module, rows(8))
    torch.testing.assert_close(module(rows(8)), expected)


class StraightThrough(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x, eps: x * rstd(x, eps))
    backward = staticmethod(lambda ctx, grad: (grad, None))


def hides_its_failure(x, w, eps):
    with contextlib.suppress(Exception):
        x = x.clamp(max=1e4)
    return x * rstd(x, eps) * w


LOOKALIKES = {
    "detaches": lambda x, w, eps: x * rstd(x, eps).detach() * w,
    "no_grad": lambda x, w, eps: x * torch.no_grad()(rstd)(x, eps) * w,
    "own gradient": lambda x, w, eps: StraightThrough.apply(x, eps) * w,
    "frozen weight": lambda x, w, eps: x * rstd(x, eps) * w.data,
    "slightly off": lambda x, w, eps: x * rstd(x, eps) * w * 1.000001,
    "adds two": lambda x, w, eps: x * rstd(x, eps) * (2 + w),
    "adds one twice": lambda x, w, eps: x * rstd(x, eps) * (1 + w + 1),
    "adds one to a multiple": lambda x, w, eps: x * rstd(x, eps) * (1 + 2 * w) / 2,
    "adds one for some types": lambda x, w, eps: x * rstd(x, eps) * (1 + w if x.dtype == torch.float32 else w),
    "loses the weight's sign": lambda x, w, eps: x * rstd(x, eps) * (1 + w).square().sqrt(),
    "loses the sign": lambda x, w, eps: x.square().sqrt() * rstd(x, eps) * w,
    "NaN at zero": lambda x, w, eps: x * x / x * rstd(x, eps) * w,
    "through a half": lambda x, w, eps: (x * rstd(x, eps)).half().float() * w,
    "wrong broadcast": lambda x, w, eps: x * (x.square().mean(-1) + eps).rsqrt() * w,
    "by values": lambda x, w, eps: x * rstd(x, eps) * w if x.isfinite().all() else x,
    "by length": lambda x, w, eps: x * rstd(x, eps) * w if x.shape[-2] < 4096 else x,
    "by shape": lambda x, w, eps: x if x.shape == (1, 1, 8) else x * rstd(x, eps) * w,
    "by strides": lambda x, w, eps: x * rstd(x, eps) * w if x.is_contiguous() else x,
    "by grad mode": lambda x, w, eps: x * rstd(x, eps) * w * (2 if torch.is_grad_enabled() else 1),
    "hides its failure": hides_its_failure,
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_differs_for_some_values_or_in_its_gradient_is_left_alone(name):
    assert swap_norms(written_as(LOOKALIKES[name])) == []


def test_side_effects_and_training_steps_are_left_alone():
    class Remembers(OwnNorm):
        def forward(self, x):
            self.last_input = x
            return super().forward(x)

    class Drops(OwnNorm):
        def forward(self, x):
            return super().forward(functional.dropout(x, 1e-6) if self.training else x)

    model = nn.Sequential(Remembers(8), Drops(8)).eval()
    assert swap_norms(model) == [] and not hasattr(model[0], "last_input")


def test_ranks_that_the_trace_did_not_cover_go_to_the_original():
    original, module = ChannelsFirstForImages(8), ChannelsFirstForImages(8)
    assert swap_norms(module) == [""]
    for rank in range(1, 7):
        x = torch.randn([8] * rank)
        assert runs_foldsmith(module, x) == (rank not in (4, 6))
        torch.testing.assert_close(module(x), original(x))
    plain = OwnNorm(8)
    assert swap_norms(plain) == [""] and runs_foldsmith(plain, torch.ones(1, 1, 1, 1, 1, 2, 8))


def test_other_calls_that_the_trace_did_not_cover_go_to_the_original():
    def formula(x, w, eps):
        return x * rstd(x, eps) * w * (2 if x.dtype == torch.float64 or torch.is_autocast_enabled("cpu") else 1)

    original, module = written_as(formula), written_as(formula)
    assert swap_norms(module) == [""] and runs_foldsmith(module, rows(8))
    for x in (rows(8).double(), rows(8).cfloat(), rows(1), torch.tensor(2.0)):
        assert torch.equal(module(x), original(x))
    with torch.autocast("cpu"):
        assert torch.equal(module(rows(8)), original(rows(8)))


def test_attributes_may_change_after_the_swap():
    class HasACopyOfEpsilon(OwnNorm):
        def forward(self, x):
            return x * rstd(x, 1e-3) * self.weight

    for kind, name, stays in [
        (MayClamp, "limit", False),
        (OwnNorm, "variance_epsilon", True),
        (HasACopyOfEpsilon, "variance_epsilon", False),
    ]:
        original, module = kind(8), kind(8)
        assert swap_norms(module) == [""] and runs_foldsmith(module, rows(8))
        for each in (original, module):
            setattr(each, name, 0.5)
        assert runs_foldsmith(module, rows(8)) == stays
        torch.testing.assert_close(module(rows(8)), original(rows(8)))


def test_a_nested_tensor_goes_to_the_original():
    module, x = nn.LayerNorm(8), torch.nested.nested_tensor([rows(8), rows(8)[:2]], layout=torch.jagged)
    expected = module(x).values()
    swap_norms(module)
    assert torch.equal(module(x).values(), expected)


def test_a_swap_can_be_undone():
    model = nn.Sequential(nn.LayerNorm(600), nn.Linear(600, 600), OwnNorm(600), nn.RMSNorm(600))
    classes, expected = [type(each) for each in model], model(rows())
    assert swap_norms(model) == unswap_norms(model) == ["0", "2", "3"]
    assert unswap_norms(model) == []
    assert [type(each) for each in model] == classes and torch.equal(model(rows()), expected)
    assert b"foldsmith" not in pickle.dumps(model)


def test_an_undo_keeps_a_later_parametrization():
    module = nn.LayerNorm(8)
    swap_norms(module)
    parametrize.register_parametrization(module, "weight", nn.Tanh())
    assert runs_foldsmith(module, rows(8))
    assert unswap_norms(module) == [""]
    assert torch.equal(module(rows(8)), functional.layer_norm(rows(8), [8], torch.ones(8).tanh(), module.bias))
    assert type(parametrize.remove_parametrizations(module, "weight")) is nn.LayerNorm


def test_a_model_without_data_can_be_swapped():
    with torch.device("meta"):
        module = OwnNorm(8)
        assert swap_norms(module) == [""]
    assert module.weight.is_meta
