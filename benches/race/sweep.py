"""Seeded random problems: the shapes and views that no table has."""

from __future__ import annotations

import math
import random
from itertools import count

from workloads import BITWISE_OPS, ELEMENT_BYTES, FLOAT_TYPES, View, Workload

PROBLEMS = 300
LEAST_BYTES, MOST_BYTES = 1 << 10, 1 << 28
# A name that stands twice is drawn twice as often.
DTYPES = ("f32",) * 6 + ("f16", "bf16", "f64") * 2 + ("i32", "i64", "i16", "i8", "u8", "bool")
NUMBER_OPS = ("sum", "sum", "mean", "prod", "min", "max", "absmax", "argmin", "argmax", "l1", "sumsq")
FLOAT_OPS = (*NUMBER_OPS, "sum", "mean", "l2", "logsumexp", "var", "mean_var")
INTEGER_OPS = (*NUMBER_OPS, "any", *BITWISE_OPS)
BOOL_OPS = ("any", "all", "sum")
# The other libraries take one axis or all for these.
ONE_AXIS_OPS = ("argmin", "argmax", "prod")
VIEWS = ("plain", "plain", "transposed", "channels-last", "sliced", "stepped", "broadcast", "misaligned")
LEAST_RANKS = {"transposed": 2, "channels-last": 3, "broadcast": 2}


def draw(seed: int) -> list[Workload]:
    return [_problem(random.Random(f"{seed} {number}"), f"s{number}") for number in range(PROBLEMS)]


def _problem(rng: random.Random, name: str) -> Workload:
    dtype, kind = rng.choice(DTYPES), rng.choice(VIEWS)
    op = rng.choice(FLOAT_OPS if dtype in FLOAT_TYPES else BOOL_OPS if dtype == "bool" else INTEGER_OPS)
    rank = rng.randint(LEAST_RANKS.get(kind, 1), 5)
    size = LEAST_BYTES * (MOST_BYTES / LEAST_BYTES) ** rng.random()
    shape = _shape(rng, rank, size / ELEMENT_BYTES[dtype])
    while not LEAST_BYTES <= math.prod(shape) * ELEMENT_BYTES[dtype] <= MOST_BYTES:
        shape = _shape(rng, rank, size / ELEMENT_BYTES[dtype])
    axes: list[int] = []
    while math.prod(shape[axis] for axis in axes) == 1:
        reduced = rng.choice([1, 1, rank] if op in ONE_AXIS_OPS else [1, rng.randint(1, rank)])
        axes = sorted(rng.sample(range(rank), reduced))
    return Workload(name, op, dtype, shape, tuple(axes), view=_view(rng, kind, shape))


def _shape(rng: random.Random, rank: int, elements: float) -> tuple[int, ...]:
    lengths = []
    for left in range(rank, 0, -1):
        share = rng.betavariate(1.5, 1.5 * (left - 1)) if left > 1 else 1
        lengths.append(1 if left > 1 and rng.random() < 0.08 else _length(rng, max(elements, 1) ** share))
        elements /= lengths[-1]
    rng.shuffle(lengths)
    return tuple(lengths)


def _length(rng: random.Random, about: float) -> int:
    power = 1 << round(math.log2(about))
    prime = next(n for n in count(max(round(about), 2)) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    return rng.choice([round(about), power, power + 1, prime])


def _view(rng: random.Random, kind: str, shape: tuple[int, ...]) -> View:
    rank, long_axes = len(shape), [axis for axis, length in enumerate(shape) if length > 1]
    outer_first, stored, steps, starts = list(range(rank)), list(shape), [1] * rank, [0] * rank
    axis = rng.choice(long_axes)
    if kind == "transposed":
        first, second = rng.sample(range(rank), 2)
        outer_first[first], outer_first[second] = second, first
    elif kind == "channels-last":
        outer_first.append(outer_first.pop(1))
    elif kind == "sliced":
        stored[axis] += (cut := rng.choice([1, 2, 1 + shape[axis] // 8, shape[axis]]))
        starts[axis] = rng.choice([0, cut])
    elif kind == "stepped":
        steps[axis] = rng.choice([2, 2, 3, 4])
        stored[axis] *= steps[axis]
    elif kind == "broadcast":
        stored[axis], steps[axis] = 1, 0
    pitches = [math.prod(stored[inner] for inner in outer_first[outer_first.index(a) + 1 :]) for a in range(rank)]
    offset = int(kind == "misaligned") + sum(start * pitch for start, pitch in zip(starts, pitches))
    return View(kind, tuple(step * pitch for step, pitch in zip(steps, pitches)), offset)
