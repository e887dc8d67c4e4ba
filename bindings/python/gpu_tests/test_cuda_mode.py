"""Within `reproducible`, PyTorch's operators and unchanged models give the CPU's bits on a GPU."""

import pytest
import torch
from language_models import FAMILIES, loaded, outcome, saved, tokens
from mode_calls import everything

import foldsmith.torch as ft

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")


def test_the_table_and_the_exact_list():
    with ft.reproducible():
        expected = everything("cpu")
        assert [name for name, bits in everything("cuda").items() if bits != expected[name]] == []


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_trained_weights(family, dtype, tmp_path):
    folder = saved(family, tmp_path)
    with ft.reproducible():
        difference = ft.first_difference(
            loaded(family, folder, dtype), ft.Setting("cpu", batch=1), ft.Setting("cuda"), tokens(3, 40)
        )
        assert difference is None, difference
        assert outcome(family, folder, dtype, "cuda") == outcome(family, folder, dtype, "cpu")


def test_first_difference_finds_one_without_the_mode(tmp_path):
    model = loaded("llama", saved("llama", tmp_path), torch.float32)
    assert ft.first_difference(model, ft.Setting("cpu"), ft.Setting("cuda"), tokens(1, 40)).module.startswith("model.")
