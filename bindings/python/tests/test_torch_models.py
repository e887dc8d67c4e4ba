"""Unchanged `transformers` models within `reproducible`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from language_models import FAMILIES, loaded, outcome, saved, tokens, trained
from torch.nn.functional import pad

import foldsmith.torch as ft

DTYPES = [torch.float32, torch.bfloat16]
# Every version has the argument `past_key_values`, but the latest would like another name for it.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {family: saved(family, tmp_path_factory.mktemp(family)) for family in FAMILIES}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_logits_are_the_same_alone_padded_and_through_the_cache(family, dtype, folders):
    text = tokens(1, 530)
    stock = loaded(family, folders[family], dtype)(text).logits
    with ft.reproducible():
        model = loaded(family, folders[family], dtype)
        alone = model(text).logits
        batch = torch.cat([pad(text, (0, 37)), pad(text, (37, 0)), tokens(1, 567).flip(1)])
        mask = batch > 0
        padded = model(batch, attention_mask=mask, position_ids=(mask.cumsum(1) - 1).clamp(min=0)).logits
        assert torch.equal(padded[:1, :530], alone) and torch.equal(padded[1:2, 37:], alone)
        if family != "bert":
            cache = model(text[:, :510], use_cache=True).past_key_values
            for start, end in [(510, 511), (511, 512), (512, 513), (513, 530)]:
                assert torch.equal(model(text[:, start:end], past_key_values=cache).logits, alone[:, start:end])
            assert model.generate(text[:, :9], do_sample=False, max_new_tokens=2)[0, 9] == alone[0, 8].argmax()
    torch.testing.assert_close(
        alone, stock, rtol=0, atol=stock.abs().max() * (3e-6 if dtype == torch.float32 else 3e-2)
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_gradients_and_updates_stay_within_rounding_of_pytorchs(family, folders):
    def gradients_and_loss():
        model, text = loaded(family, folders[family], torch.float32), tokens(3, 50)
        gradients = torch.autograd.grad(model(text, labels=text).loss, list(model.parameters()))
        trained(model, 2)
        return gradients, model(text, labels=text).loss

    with ft.reproducible():
        found = gradients_and_loss()
    torch.testing.assert_close(found, gradients_and_loss(), rtol=1e-4, atol=1e-6)


def test_logits_and_trained_weights_are_the_same_on_any_threads_and_instruction_set(folders):
    cases = [(family, str(folders[family]), dtype) for family in ("llama", "gpt2", "bert") for dtype in DTYPES]
    program = f"""
import torch, foldsmith.torch, language_models
assert torch.backends.cpu.get_cpu_capability() == "DEFAULT"
foldsmith.torch.reproducible().enable()
torch.set_num_threads(1)
print([language_models.outcome(*case) for case in {cases}])
"""
    variables, threads, outcomes = os.environ | {"ATEN_CPU_CAPABILITY": "default"}, torch.get_num_threads(), []
    other = subprocess.run(
        [sys.executable, "-c", program],
        env=variables,
        cwd=Path(__file__).parent,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        with ft.reproducible():
            for count in (2, 3):
                torch.set_num_threads(count)
                outcomes.append(str([outcome(*case) for case in cases]))
    finally:
        torch.set_num_threads(threads)
    assert outcomes == [other.stdout.strip()] * 2
