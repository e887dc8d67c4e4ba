"""Prints a digest of a language model's logits, to compare among machines. Needs transformers."""

from __future__ import annotations

import argparse
import hashlib

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import foldsmith.torch

TEXT = "Adding floating-point numbers in another order can change their sum, so two machines rarely agree on every bit."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a hub name or a folder")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32", help="of the weights")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    options = parser.parse_args()

    tokens = AutoTokenizer.from_pretrained(options.model)(TEXT, return_tensors="pt").input_ids.to(options.device)
    with foldsmith.torch.reproducible(), torch.no_grad():
        model: torch.nn.Module = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
        logits = model.to(options.device)(tokens).logits
    print(hashlib.sha256(logits.cpu().view(torch.uint8).numpy().tobytes()).hexdigest()[:16])


if __name__ == "__main__":
    main()
