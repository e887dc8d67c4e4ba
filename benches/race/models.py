"""Times unchanged `transformers` models with and without `reproducible`, in turns. Their weights are random."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import foldsmith.torch
import torch
import transformers

# The layers, width, MLP's width, heads, key heads and vocabulary. The larger model has only a few of its layers.
MODELS = {"135m": (30, 576, 1536, 9, 3, 49152), "8b-layers": (4, 4096, 14336, 32, 8, 1024)}
PROMPT_TOKENS = 512
DECODED_TOKENS = 8


def build(name: str, dtype: str, device: str) -> Any:
    sizes = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
    library: Any = transformers
    config = library.LlamaConfig(**dict(zip((*sizes, "vocab_size"), MODELS[name])), tie_word_embeddings=True)
    with torch.device(device):
        return library.LlamaForCausalLM(config).to(getattr(torch, dtype))


def tasks(model: Any) -> dict[str, Callable[[], object]]:
    tokens = torch.randint(model.config.vocab_size, (1, PROMPT_TOKENS), device=model.device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5)

    @torch.no_grad()
    def prefill() -> Any:
        return model(tokens, logits_to_keep=1)

    cache = prefill().past_key_values

    @torch.no_grad()
    def decode() -> None:
        """The cache keeps growing, so that every step has a length that none had before."""
        for _ in range(DECODED_TOKENS):
            model(tokens[:, :1], past_key_values=cache)

    def train() -> None:
        model(tokens, labels=tokens).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return {f"decode of {DECODED_TOKENS}": decode, f"prefill of {PROMPT_TOKENS}": prefill, "training step": train}


def seconds(task: Callable[[], object], device: str) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    task()
    wait()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--model", choices=MODELS, default="135m", help="whose shapes")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32", help="of the weights")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="where it runs")
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3, help="timed, after one that is not")
    options = parser.parse_args()

    own = tasks(build(options.model, options.dtype, options.device))
    times: dict[str, tuple[list[float], list[float]]] = {name: ([], []) for name in own}
    for _ in range(1 + options.rounds):
        for side in (0, 1):
            with foldsmith.torch.reproducible() if side else nullcontext():
                for name, task in own.items():
                    times[name][side].append(seconds(task, options.device))
    print("| Task | PyTorch ms | Reproducible ms | Ratio |\n|---|---:|---:|---:|")
    for name, sides in times.items():
        stock, reproducible = (1e3 * statistics.median(side[1:]) for side in sides)
        print(f"| {name} | {stock:.1f} | {reproducible:.1f} | {stock / reproducible:.2f}x |")


if __name__ == "__main__":
    main()
