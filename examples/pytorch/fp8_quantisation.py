"""Quantises a matrix to fp8 in one kernel, with a scale for each row or for each block."""

from __future__ import annotations

import torch
from torch import Tensor

import foldsmith
from foldsmith import Expr, expr

LARGEST = torch.finfo(torch.float8_e4m3fn).max


def quantise(x: Expr) -> tuple[Expr, Expr]:
    """The codes, and the scale to multiply them by. The floor keeps a group of zeros from dividing by zero."""
    scale = expr.maximum(x.reduce("absmax"), 1e-12) / LARGEST
    return (x / scale).astype("float8_e4m3fn"), scale


per_row = foldsmith.fuse(quantise, axis=-1)
_per_tile = foldsmith.fuse(quantise, axis=(1, 3))


def per_block(x: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Activations usually take blocks of 1 x 128, and weights 128 x 128. The blocks must divide the matrix."""
    rows, columns = x.shape
    codes, scales = _per_tile(x.reshape(rows // height, height, columns // width, width))
    return codes.reshape(x.shape), scales


def main() -> None:
    x = torch.randn(512, 1024, dtype=torch.bfloat16)
    codes, scales = per_row(x)
    error = (codes.float() * scales[:, None] - x).abs().max()
    print(f"rows: {list(scales.shape)} scales, largest error {error:.3f}")
    for height, width in [(1, 128), (128, 128)]:
        codes, scales = per_block(x, height, width)
        error = (codes.float() * scales.repeat_interleave(height, 0).repeat_interleave(width, 1) - x).abs().max()
        print(f"{height} x {width}: {list(scales.shape)} scales, largest error {error:.3f}")


if __name__ == "__main__":
    main()
