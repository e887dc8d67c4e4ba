"""Seeded matrices and segments of f32 with 32-bit indices, drawn on the device that races them."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from reference import PEER_TOLERANCE, Reference
from workloads import Workload

MOST_MATRIX_ROWS = 4_000_000
MATRIX_ENTRIES = {"cpu": 20_000_000, "cuda": 108_000_000}
SEGMENT_ENTRIES = {"cpu": 25_000_000, "cuda": 100_000_000}
# Near columns lie in a window at the diagonal, of this many times the row's length.
NEAR_WINDOW = 2
PARETO_LEAST, PARETO_SHAPE, PARETO_MEAN = 6, 1.5, 18
STRICT_TOLERANCE = 1e-5

Lengths = Callable[[int, torch.Generator], torch.Tensor]


@dataclass(frozen=True)
class Ragged:
    """Segments of values. With `indices` and `x`, a CSR matrix and its vector."""

    name: str
    offsets: torch.Tensor
    values: torch.Tensor
    longest: int
    indices: torch.Tensor | None = None
    x: torch.Tensor | None = None

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def workload(self) -> Workload:
        return Workload(self.name, "sum", "f32", (self.rows, len(self.values)), (1,))

    @property
    def traffic(self) -> int:
        """The bytes of every array once, and of the result."""
        return sum(tensor.nbytes for tensor in self.tensors()) + self.rows * self.values.itemsize

    def tensor(self) -> torch.Tensor:
        return self.values

    def tensors(self) -> list[torch.Tensor]:
        return [tensor for tensor in (self.values, self.offsets, self.indices, self.x) if tensor is not None]


class RowSums(Reference):
    """Differences of a running sum in f64."""

    def __init__(self, problem: Ragged) -> None:
        terms, device = problem.values.double(), problem.values.device
        if problem.x is not None and problem.indices is not None:
            terms *= problem.x.index_select(0, problem.indices)
        sums = _running_sum(terms).index_select(0, problem.offsets).diff()
        super().__init__(problem.workload, [sums], lambda result: torch.as_tensor(result, device=device).flatten())
        self._usual = problem.offsets.diff().float().sqrt()

    def _close(self, op: str, actual: Any, expected: Any, strict: bool) -> Any:
        tolerance = STRICT_TOLERANCE if strict else PEER_TOLERANCE
        return abs(actual - expected) <= tolerance * (abs(expected) + self._usual)


def matrices(device: str, shrink: int) -> dict[str, Callable[[], Ragged]]:
    kinds: dict[str, tuple[int, Lengths]] = {
        "7_a_row": (7, partial(_equal, 7)),
        "27_a_row": (27, partial(_equal, 27)),
        "power_law": (PARETO_MEAN, _power_law),
        "giant_row": (14, partial(_one_with_half, 7)),
    }
    found: dict[str, Callable[[], Ragged]] = {}
    for kind, (mean, lengths) in kinds.items():
        rows = max(min(MOST_MATRIX_ROWS, MATRIX_ENTRIES[device] // mean) // shrink, 64)
        for name, is_near in ((f"{kind}_near", True), (f"{kind}_random", False)):
            found[name] = partial(_matrix, name, device, rows, lengths, is_near)
    return found


def segments(device: str, shrink: int) -> dict[str, Callable[[], Ragged]]:
    total = max(SEGMENT_ENTRIES[device] // shrink, 1000)
    equal = [(max(1_000_000 // shrink, 1), 3), *((total // n, n) for n in (3, 20, 100, 1000, 100_000, total))]
    kinds: dict[str, tuple[int, Lengths]] = {
        **{f"{rows}_of_{length}": (rows, partial(_equal, length)) for rows, length in equal if rows},
        "from_0_to_64": (total // 32, partial(_up_to, 64)),
        "power_law": (total // PARETO_MEAN, _power_law),
        "giant_among_short": (total // 40, partial(_one_with_half, 20)),
    }
    return {name: partial(_segments, name, device, rows, lengths) for name, (rows, lengths) in kinds.items()}


def _equal(length: int, rows: int, random: torch.Generator) -> torch.Tensor:
    return torch.full((rows,), length, device=random.device)


def _up_to(longest: int, rows: int, random: torch.Generator) -> torch.Tensor:
    return torch.randint(longest + 1, (rows,), generator=random, device=random.device)


def _power_law(rows: int, random: torch.Generator) -> torch.Tensor:
    tail = 1 - torch.rand(rows, generator=random, device=random.device)
    return (PARETO_LEAST * tail.pow(-1 / PARETO_SHAPE)).clamp(max=rows).long()


def _one_with_half(length: int, rows: int, random: torch.Generator) -> torch.Tensor:
    lengths = _equal(length, rows, random)
    lengths[rows // 3] = length * (rows - 1)
    return lengths


def _segments(name: str, device: str, rows: int, draw: Lengths) -> Ragged:
    random = _generator(name, device)
    lengths = draw(rows, random)
    offsets = _running_sum(lengths).int()
    return Ragged(name, offsets, _uniform(int(offsets[-1]), random), int(lengths.max()))


def _matrix(name: str, device: str, rows: int, draw: Lengths, is_near: bool) -> Ragged:
    """Columns ascend and do not repeat, as every peer prefers. So a matrix is as wide as its longest row, or square."""
    random = _generator(name, device)
    lengths = draw(rows, random)
    offsets, longest = _running_sum(lengths).int(), int(lengths.max())
    entries, columns = int(offsets[-1]), max(rows, longest)
    windows = (NEAR_WINDOW * lengths).clamp(max=columns) if is_near else torch.full_like(lengths, columns)
    # A row's window has one equal part for each entry, which lies anywhere in its part.
    parts = windows // lengths
    spans = parts * lengths
    starts = (torch.arange(rows, device=device) - spans // 2).clamp(min=0).minimum(columns - spans)
    owners = torch.repeat_interleave(lengths.int(), output_size=entries)
    part = parts.int().index_select(0, owners)
    indices = torch.arange(entries, dtype=torch.int32, device=device) - offsets.index_select(0, owners)
    indices *= part
    indices += starts.int().index_select(0, owners)
    indices += torch.randint(1 << 30, (entries,), generator=random, dtype=torch.int32, device=device) % part
    return Ragged(name, offsets, _uniform(entries, random), longest, indices, _uniform(columns, random))


def _generator(name: str, device: str) -> torch.Generator:
    return torch.Generator(device).manual_seed(zlib.crc32(name.encode()))


def _uniform(count: int, random: torch.Generator) -> torch.Tensor:
    return torch.empty(count, device=random.device).uniform_(-1, 1, generator=random)


def _running_sum(terms: torch.Tensor) -> torch.Tensor:
    """Starts with 0."""
    sums = terms.new_zeros(len(terms) + 1)
    torch.cumsum(terms, 0, out=sums[1:])
    return sums
