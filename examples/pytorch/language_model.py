"""Swaps foldsmith into a language model's norms, and compares its greedy tokens and its speed. Needs transformers."""

from __future__ import annotations

import argparse
import copy
import statistics
import time
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import foldsmith.torch

PROMPT = "Explain why adding floating-point numbers in another order can change their sum."


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or a folder")
    parser.add_argument("--prompt", default=PROMPT, help="what to continue")
    parser.add_argument("--tokens", type=int, default=64, help="how many to generate")
    parser.add_argument("--rounds", type=int, default=7, help="timed runs of each model")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32", help="of the weights")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="of PyTorch and foldsmith")
    options = parser.parse_args()
    if min(options.tokens, options.rounds, options.threads) < 1:
        parser.error("--tokens, --rounds and --threads must be at least 1")
    return options


def encode(tokenizer: Any, prompt: str) -> Any:
    if tokenizer.chat_template is None:
        return tokenizer(prompt, return_tensors="pt")
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True, return_tensors="pt")


def generate(model: Any, prompt: Any, count: int) -> tuple[list[int], float]:
    """The new tokens, and how many came per second, counting the time for the prompt."""
    start = time.perf_counter()
    output = model.generate(**prompt, do_sample=False, min_new_tokens=count, max_new_tokens=count)
    tokens = output[0, -count:].tolist()  # This waits for a GPU.
    return tokens, count / (time.perf_counter() - start)


def report_speeds(models: dict[str, Any], prompt: Any, count: int, rounds: int) -> None:
    speeds: dict[str, list[float]] = {name: [] for name in models}
    for round in range(rounds):
        # Taking turns, a change in the machine's speed falls on both.
        for name in reversed(models) if round % 2 else models:
            speeds[name].append(generate(models[name], prompt, count)[1])
    for name, each in speeds.items():
        print(f"Tokens per second {name}: {statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})")
    ratios = [after / before for before, after in zip(*speeds.values(), strict=True)]
    print(
        f"Ratio, median of {rounds} round(s): {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
    )


def main() -> None:
    options = parse_options()
    torch.set_num_threads(options.threads)
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    loaded: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=getattr(torch, options.dtype))
    before = loaded.to(options.device).eval()
    # The two share their weights, so that neither gains from where those lie.
    after = copy.deepcopy(before, {id(parameter): parameter for parameter in before.parameters()})
    swapped = foldsmith.torch.swap_norms(after)
    if not swapped:
        raise SystemExit(f"{options.model} has no norm modules that foldsmith recognises")
    print(f"{options.model}, {options.dtype} on {options.device}, {options.threads} thread(s)")
    print(f"Swapped {len(swapped)} modules, such as {swapped[0]}")

    prompt = encode(tokenizer, options.prompt).to(options.device)
    with torch.inference_mode():
        expected, found = (generate(model, prompt, options.tokens)[0] for model in (before, after))
        print(f"Text: {tokenizer.decode(found)!r}")
        first = next((at for at in range(options.tokens) if found[at] != expected[at]), None)
        print("Greedy tokens:", f"all {len(found)} match" if first is None else f"they differ after {first}")
        difference = (after(**prompt).logits - before(**prompt).logits).abs().max().item()
        print(f"Largest difference of the prompt's logits: {difference:.2g}")
        report_speeds({"before": before, "after": after}, prompt, options.tokens, options.rounds)


if __name__ == "__main__":
    main()
