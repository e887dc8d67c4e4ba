"""Times calls on one short row, where the way to the kernel costs more than the kernel. Prints microseconds."""

from __future__ import annotations

import statistics
import timeit

import torch

import foldsmith
import foldsmith.torch

WIDTH, CALLS, ROUNDS = 576, 2000, 15
COLUMNS = (
    "PyTorch",
    "`foldsmith`",
    "`foldsmith.torch`",
    "`torch.ops`",
    "PyTorch, recording",
    "`foldsmith.torch`, recording",
)
# PyTorch's function, foldsmith's plain one, the wrapper, and its operator.
STATEMENTS = {
    "sum": ("torch.sum(x, -1)", "plain.reduce(x, 'sum', -1)", "ft.sum(x, -1)", "ops.sum(x, [1], False, x.dtype)"),
    "softmax": ("torch.softmax(x, -1)", "plain.softmax(x)", "ft.softmax(x, -1)", "ops.softmax(x, [1])"),
    "rms_norm": (
        "functional.rms_norm(x, shape, w, 1e-5)",
        "plain.rms_norm(x, w, 1e-5)",
        "ft.rms_norm(x, shape, w, 1e-5)",
        "ops.rms_norm(x, [1], w, 1e-5)",
    ),
    "layer_norm": (
        "functional.layer_norm(x, shape, w, w)",
        "plain.layer_norm(x, w, w)",
        "ft.layer_norm(x, shape, w, w)",
        "ops.layer_norm(x, [1], w, w, 1e-5)",
    ),
}


def timer(statement: str, *, records: bool) -> timeit.Timer:
    modules = {"torch": torch, "functional": torch.nn.functional, "plain": foldsmith, "ft": foldsmith.torch}
    operands = {"x": torch.randn(1, WIDTH, requires_grad=records), "w": torch.randn(WIDTH), "shape": (WIDTH,)}
    return timeit.Timer(statement, globals={**modules, **operands, "ops": torch.ops.foldsmith})


def main() -> None:
    print(f"| 1 x {WIDTH} f32 | {' | '.join(COLUMNS)} |\n|---|{'---|' * len(COLUMNS)}")
    for name, statements in STATEMENTS.items():
        timers = [timer(each, records=False) for each in statements]
        timers += [timer(each, records=True) for each in statements[::2]]
        rounds = [[each.timeit(CALLS) / CALLS * 1e6 for each in timers] for _ in range(ROUNDS)]
        print(f"| {name} |", *(f"{statistics.median(times):.1f} |" for times in zip(*rounds, strict=True)))


if __name__ == "__main__":
    main()
