"""Times calls on one short row, which cost more than their kernels, and sums right after a product. Prints microseconds."""

from __future__ import annotations

import statistics
import time
import timeit
from collections.abc import Callable

import torch

import foldsmith
import foldsmith.torch

WIDTH, CALLS, ROUNDS = 576, 2000, 15
COLUMNS = (
    "PyTorch",
    "`foldsmith`",
    "`foldsmith.torch`",
    "`torch.ops.aten`",
    "`torch.ops.foldsmith`",
    "PyTorch, with a gradient",
    "`foldsmith.torch`, with one",
)
# The statements of the first five columns.
STATEMENTS = {
    "sum": (
        "torch.sum(x, -1)",
        "plain.reduce(x, 'sum', -1)",
        "ft.sum(x, -1)",
        "aten.sum.dim_IntList(x, [1], False, dtype=x.dtype)",
        "ops.sum.default(x, [1], False, x.dtype)",
    ),
    "softmax": (
        "torch.softmax(x, -1)",
        "plain.softmax(x)",
        "ft.softmax(x, -1)",
        "aten.softmax.int(x, 1)",
        "ops.softmax.default(x, [1])",
    ),
    "rms_norm": (
        "functional.rms_norm(x, shape, w, 1e-5)",
        "plain.rms_norm(x, w, 1e-5)",
        "ft.rms_norm(x, shape, w, 1e-5)",
        "aten.rms_norm.default(x, shape, w, 1e-5)",
        "ops.rms_norm.default(x, [1], w, 1e-5)",
    ),
    "layer_norm": (
        "functional.layer_norm(x, shape, w, w)",
        "plain.layer_norm(x, w, w)",
        "ft.layer_norm(x, shape, w, w)",
        "aten.layer_norm.default(x, shape, w, w)",
        "ops.layer_norm.default(x, [1], w, w, 1e-5)",
    ),
}
# The shapes of matrix products whose rows are summed next.
PRODUCTS = ((128, 576, 576), (512, 768, 768), (2048, 256, 2048))


def timer(statement: str, *, records: bool) -> timeit.Timer:
    modules = {"torch": torch, "functional": torch.nn.functional, "plain": foldsmith, "ft": foldsmith.torch}
    operands = {"x": torch.randn(1, WIDTH, requires_grad=records), "w": torch.randn(WIDTH), "shape": (WIDTH,)}
    return timeit.Timer(statement, globals={**modules, **operands, "aten": torch.ops.aten, "ops": torch.ops.foldsmith})


def after_product(function: Callable[[torch.Tensor], object], a: torch.Tensor, b: torch.Tensor) -> float:
    """PyTorch's threads are then still spinning, and the product has emptied the caches of all code."""
    product, start = a @ b, time.perf_counter()
    function(product)
    return (time.perf_counter() - start) * 1e6


def print_sums_after_products() -> None:
    functions: list[Callable[[torch.Tensor], object]] = [
        lambda y: torch.sum(y, -1),
        lambda y: foldsmith.reduce(y, "sum", -1),
        lambda y: foldsmith.torch.sum(y, -1),
    ]
    print(f"| Row sums of a product | {' | '.join(COLUMNS[:3])} |\n|---|---|---|---|")
    for rows, depth, columns in PRODUCTS:
        a, b = torch.randn(rows, depth), torch.randn(depth, columns)
        rounds = [[after_product(each, a, b) for each in functions] for _ in range(10 * ROUNDS)]
        print_medians(f"{rows} x {columns}", rounds)


def print_medians(name: str, rounds: list[list[float]]) -> None:
    print(f"| {name} |", *(f"{statistics.median(times):.1f} |" for times in zip(*rounds, strict=True)))


def print_short_calls() -> None:
    print(f"| 1 x {WIDTH} f32 | {' | '.join(COLUMNS)} |\n|---|{'---|' * len(COLUMNS)}")
    for name, statements in STATEMENTS.items():
        timers = [timer(each, records=False) for each in statements]
        timers += [timer(each, records=True) for each in statements[:3:2]]
        print_medians(name, [[each.timeit(CALLS) / CALLS * 1e6 for each in timers] for _ in range(ROUNDS)])


if __name__ == "__main__":
    print_short_calls()
    print()
    print_sums_after_products()
