"""Seeded problems with the shapes of real operators. As a program, it prints those of a seed for `foldsmith bench`."""

from __future__ import annotations

import argparse
import math
import random
from collections.abc import Callable

from workloads import ELEMENT_BYTES, View, Workload

PROBLEMS = 120
LEAST_BYTES, MOST_BYTES = 1 << 12, 1 << 27
DTYPES = ("f32", "f32", "bf16", "f16")
BATCHES = (1, 2, 8, 32, 128)
TOKENS = (1, 8, 77, 197, 512, 1500, 4096)
WIDTHS = (384, 576, 768, 1024, 1280, 2048, 3584, 4096, 5120)
HEADS = (6, 12, 32)
CHANNELS = (16, 24, 64, 96, 256, 320, 512, 2048)
SIDES = (7, 14, 19, 28, 56, 112)
CLASSES = (2, 10, 21, 80, 100, 1000, 21843, 32000, 50257, 128256)

# The reducers to choose from, the shape, and the reduced axes.
Operator = tuple[tuple[str, ...], tuple[int, ...], tuple[int, ...]]
Pick = Callable[[tuple[int, ...]], int]


def _operators(pick: Pick) -> dict[str, Operator]:
    batch, tokens, width, heads, channels, side = map(pick, (BATCHES, TOKENS, WIDTHS, HEADS, CHANNELS, SIDES))
    window, groups = pick((2, 2, 3, 4)), pick((4, 8))
    nchw, nhwc, windows = (batch, channels, side, side), (batch, side, side, channels), (max(side // window, 1), window)
    return {
        "global_pool": (("mean", "max"), nchw, (2, 3)),
        "global_pool_nhwc": (("mean", "max"), nhwc, (1, 2)),
        "pool": (("mean", "max"), (batch * channels, *windows, *windows), (2, 4)),
        "pool_nhwc": (("mean", "max"), (batch * windows[0], window, *windows, channels), (1, 3)),
        "token_pool": (("mean", "max"), (batch, tokens, width), (1,)),
        "norm": (("sumsq", "mean_var"), (tokens, width), (1,)),
        "group_norm": (("mean_var",), (batch, groups, channels // groups, side * side), (2, 3)),
        "group_norm_nhwc": (("mean_var",), (batch, side * side, groups, channels // groups), (1, 3)),
        "head_norm": (("sumsq", "l2"), (tokens, heads, pick((40, 64, 80, 128))), (2,)),
        "scores": (("max", "logsumexp"), (heads, tokens, pick(TOKENS[1:])), (2,)),
        "router": (("argmax", "logsumexp", "sum"), (batch * tokens, pick((8, 16, 60, 64, 128, 256))), (1,)),
        "experts": (("sum",), (tokens, pick((2, 4, 6, 8)), width), (1,)),
        "loss": (("logsumexp", "argmax"), (batch * tokens, pick(CLASSES)), (1,)),
        "pixel_loss": (("logsumexp", "argmax"), (batch, pick(CLASSES[:5]), side * 4, side * 4), (1,)),
        "channels": (("mean_var", "sum", "absmax"), nchw, (0, 2, 3)),
        "channels_nhwc": (("mean_var", "sum", "absmax"), nhwc, (0, 1, 2)),
        "bias_gradient": (("sum",), (batch * tokens, width), (0,)),
        "transposed_weights": (("l2", "sum"), (pick(WIDTHS), width), (0, 1)),
    }


def draw(seed: int) -> list[Workload]:
    return [_problem(random.Random(f"{seed} {number}"), number) for number in range(PROBLEMS)]


def _problem(rng: random.Random, number: int) -> Workload:
    while True:
        operators, dtype = list(_operators(rng.choice).items()), rng.choice(DTYPES)
        name, (ops, shape, axes) = operators[number % len(operators)]
        has_size = LEAST_BYTES <= math.prod(shape) * ELEMENT_BYTES[dtype] <= MOST_BYTES
        if has_size and math.prod(shape[axis] for axis in axes) > 1:
            break
    view = View("plain", tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), 0)
    if name == "transposed_weights":
        view = View("transposed", (1, shape[0]), 0)
    return Workload(f"{name}_{number}", rng.choice(ops), dtype, shape, axes, view=view)


def _for_command_line(workload: Workload) -> str:
    shape, axes = "x".join(map(str, workload.shape)), ",".join(map(str, workload.axes))
    layout = ":layout=transposed" if workload.view and workload.view.kind == "transposed" else ""
    return f"{workload.op}:{workload.dtype}:{shape}:{axes}{layout}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    print(*map(_for_command_line, draw(parser.parse_args().seed)), sep="\n")
