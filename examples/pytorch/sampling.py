"""Samples tokens with a temperature, top-k and top-p. A seed gives the same tokens on a CPU and on any NVIDIA GPU."""

from __future__ import annotations

import torch
from torch import Tensor

import foldsmith
from foldsmith import expr


def sample(logits: Tensor, generator: torch.Generator, temperature: float, top_k: int, top_p: float) -> Tensor:
    """A token for each row of `logits`. `generator` is the CPU's, since each kind of device has numbers of its own."""
    best, tokens = foldsmith.topk(logits, top_k)
    probabilities = foldsmith.softmax(best.float(), scale=1 / temperature)
    # PyTorch's cumulative sum differs between devices. A product with a triangle of ones does not.
    before = foldsmith.matmul(probabilities, probabilities.new_ones(top_k, top_k).triu(1))
    draws = torch.rand(len(logits), 1, generator=generator).to(logits.device)
    chosen: Tensor = tokens.gather(1, _choose(probabilities, before, draws, top_p)[:, None])
    return chosen[:, 0]


def _chosen_place(
    probability: foldsmith.Expr, before: foldsmith.Expr, draw: foldsmith.Expr, top_p: foldsmith.Expr
) -> object:
    """The last of the kept tokens whose share of their probability starts at or below the draw."""
    is_kept = before < top_p
    total = expr.where(is_kept, probability, 0).reduce("sum")
    return expr.where(is_kept & (probability > 0) & (before <= draw * total), expr.index(), 0).reduce(
        "max", dtype="int64"
    )


_choose = foldsmith.fuse(_chosen_place, -1)

if __name__ == "__main__":
    logits = 3 * torch.randn(8, 128_256, generator=torch.Generator().manual_seed(0))
    for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
        print(device, sample(logits.to(device), torch.Generator().manual_seed(1), 0.8, 50, 0.9).tolist())
