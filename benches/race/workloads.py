"""Reads and checks a table of workloads."""

from __future__ import annotations

import csv
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from errors import RaceError

FLOAT_TYPES = ("f32", "f64", "f16", "bf16")
ELEMENT_TYPES = (*FLOAT_TYPES, "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "bool")
ELEMENT_BYTES = {name: 1 if name == "bool" else int(name.lstrip("bfiu")) // 8 for name in ELEMENT_TYPES}
BITWISE_OPS = ("bitand", "bitor", "bitxor")
OPS = (
    *("sum", "mean", "prod", "min", "max", "absmax", "argmin", "argmax", "l1", "l2", "sumsq"),
    *("logsumexp", "var", "mean_var", "any", "all", *BITWISE_OPS),
)
# These work along the last axis, and return an array of the input's shape.
LAYER_OPS = ("softmax", "rms_norm", "layer_norm")
FUSED_OPS = ("squared_error", "masked_mean", "min_max_sum", *LAYER_OPS)
# A built-in reducer against the same one written as a foldsmith.Reducer.
OWN_OPS = ("own_sum", "own_sumsq", "own_max")
# A model's steps, with the rank that each needs, if any. The shape of total_norm describes a decoder: its layers,
# width, keys' width, MLP's width and vocabulary. A product's is M x N x K, and that of attention is batch x heads x key
# heads x queries x keys x width. That of topk is rows x length x k, and a scatter's is entries x results x features.
PRODUCT_STEPS = ("linear", "matmul", "weight_gradient")
SCATTER_STEPS = ("scatter", "skewed_scatter", "ordered_scatter", "ordered_skewed_scatter")
ATTENTION_STEPS = ("attention", "causal_attention")
STEP_RANKS = {
    **dict.fromkeys(("softmax", "log_softmax", "logsumexp", "rms_norm", "layer_norm")),
    **dict.fromkeys(("cross_entropy", "token_logprobs", "rms_norm_int8", "rms_norm_fp8"), 2),
    **dict.fromkeys(("causal_softmax", "padded_softmax"), 4),
    **dict.fromkeys(("group_norm", "group_norm_nhwc", "batch_norm", "batch_norm_nhwc"), 4),
    "total_norm": 5,
    **dict.fromkeys((*PRODUCT_STEPS, *SCATTER_STEPS, "l1_distances", "topk", "ascending_topk", "equal_topk"), 3),
    **dict.fromkeys(ATTENTION_STEPS, 6),
}
FORWARD_STEPS = (
    *("causal_softmax", "padded_softmax", "token_logprobs", "rms_norm_int8", "rms_norm_fp8", "total_norm"),
    *("l1_distances", "topk", "ascending_topk", "equal_topk", *SCATTER_STEPS),
)
STEP_TYPES = ("f32", "bf16")
# In place of a shape: the row is not raced on this device.
NO_SHAPE = "-"
EPSILON = 1e-5
GROUPS = 32
LARGEST_INT8 = 127
LARGEST_FP8 = 448

Table = Literal["plain", "fused", "own", "steps"]


@dataclass(frozen=True)
class View:
    """Where an input lies in its buffer, in elements."""

    kind: str
    strides: tuple[int, ...]
    offset: int

    def buffer_length(self, shape: tuple[int, ...]) -> int:
        return self.offset + 1 + sum((length - 1) * stride for length, stride in zip(shape, self.strides))

    def __str__(self) -> str:
        return self.kind if self.kind in ("plain", "misaligned") else f"{self.kind} {','.join(map(str, self.strides))}"


@dataclass(frozen=True)
class Workload:
    name: str
    op: str
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    table: Table = "plain"
    # Only the problems of a sweep have one.
    view: View | None = None
    # Only a model's steps have these.
    has_backward: bool = False
    is_nhwc: bool = False

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (self.view.buffer_length(self.shape),) if self.view else self.shape

    @property
    def further_inputs(self) -> list[tuple[tuple[int, ...], str]]:
        """The shapes and types of the inputs after the first."""
        per_column = (self.shape[-1:], self.dtype)
        return {
            "squared_error": [(self.shape, self.dtype)],
            "masked_mean": [(self.shape, "bool")],
            "rms_norm": [per_column],
            "layer_norm": [per_column, per_column],
        }.get(self.op, [])

    @property
    def axis(self) -> int | tuple[int, ...] | None:
        """The axes as a caller would write them."""
        if len(self.axes) == len(self.shape):
            return None
        return self.axes[0] if len(self.axes) == 1 else self.axes

    @property
    def kept_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.axes)

    @property
    def reduced_count(self) -> int:
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def output_count(self) -> int:
        return math.prod(self.shape[axis] for axis in self.kept_axes)

    def around_reduced(self) -> tuple[int, int, int] | None:
        """The shape as (outer, reduced, inner), if the reduced axes are neighbours."""
        return self._around(self.axes)

    def around_kept(self) -> tuple[int, int, int] | None:
        """The shape as (batch, kept, inner), which batch norms take, if the kept axes are neighbours."""
        return self._around(self.kept_axes)

    def _around(self, axes: tuple[int, ...]) -> tuple[int, int, int] | None:
        if not axes or axes[-1] - axes[0] + 1 != len(axes):
            return None
        start, end = axes[0], axes[-1] + 1
        return math.prod(self.shape[:start]), math.prod(self.shape[start:end]), math.prod(self.shape[end:])


def columns(shape_column: str, of_steps: bool = False) -> tuple[str, ...]:
    return ("name", "op", "dtype", shape_column, "passes" if of_steps else "axes")


def parse_problem(text: str) -> Workload:
    """A workload that is written like sum:f32:64x56x56:1,2."""
    try:
        if len(cells := text.split(":")) != 4:
            raise ValueError("write OP:DTYPE:SHAPE:AXES, such as sum:f32:64x56x56:1,2")
        return _parse_row(dict(zip(columns("shape"), [text, *cells])), "shape")
    except ValueError as error:
        raise RaceError(f"the problem {text!r}: {error}") from None


def read_workloads(path: Path, shape_column: str) -> list[Workload]:
    rows, needed = _read_rows(path), columns(shape_column)
    if len(rows) < 2:
        raise RaceError(f"{path} has no workloads: it needs the header {','.join(needed)} and a row for each")
    header = [cell.lower() for cell in rows[0][1]]
    needed = columns(shape_column, of_steps="passes" in header)
    if missing := [column for column in needed if column not in header]:
        raise RaceError(f"{path}: the header lacks {', '.join(missing)}; it needs {','.join(needed)}")
    workloads: dict[str, Workload] = {}
    for line, cells in rows[1:]:
        try:
            if any(cells[len(header) :]):
                raise ValueError(f"{len(cells)} cells for {len(header)} columns; write several axes as 0 2 3")
            row = dict(zip(header, cells))
            if row.get(shape_column) == NO_SHAPE:
                continue
            workload = (_parse_step if "passes" in header else _parse_row)(row, shape_column)
            if workload.name.lower() in workloads:
                raise ValueError(f"the name {workload.name!r} is used twice")
        except ValueError as error:
            raise RaceError(f"{path}, line {line}: {error}") from None
        workloads[workload.name.lower()] = workload
    return list(workloads.values())


def _read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(file)
            # A spreadsheet may save semicolons or tabs. The header has no other use for them.
            header = next((line for line in lines if line.strip()), "")
            reader = csv.reader(lines, delimiter=max(",;\t", key=header.count), skipinitialspace=True)
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except OSError as error:
        raise RaceError(f"cannot read {path}: {error.strerror}") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise RaceError(f"{path} is not a CSV file in UTF-8: {error}") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _parse_row(row: dict[str, str], shape_column: str) -> Workload:
    _require_values(row, columns(shape_column))
    op, dtype = row["op"].lower(), row["dtype"].lower()
    if op not in (known := OPS + FUSED_OPS + OWN_OPS):
        raise ValueError(f"unknown op {op!r}; choose from {', '.join(known)}")
    if dtype not in ELEMENT_TYPES:
        raise ValueError(f"unknown dtype {dtype!r}; choose from {', '.join(ELEMENT_TYPES)}")
    if op in BITWISE_OPS and dtype in FLOAT_TYPES:
        raise ValueError(f"{op} takes integers or bool, not {dtype}")
    shape = _parse_shape(row[shape_column])
    axes = _parse_axes(row["axes"], len(shape))
    table: Table = "fused" if op in FUSED_OPS else "own" if op in OWN_OPS else "plain"
    if table != "plain" and dtype not in FLOAT_TYPES:
        raise ValueError(f"{op} takes floats, not {dtype}")
    if op in LAYER_OPS and axes != (len(shape) - 1,):
        raise ValueError(f"{op} is raced along the last axis only")
    return Workload(row["name"], op.removeprefix("own_"), dtype, shape, axes, table)


def _parse_step(row: dict[str, str], shape_column: str) -> Workload:
    _require_values(row, columns(shape_column, of_steps=True))
    op, dtype, passes = row["op"].lower(), row["dtype"].lower(), row["passes"].lower()
    if op not in STEP_RANKS:
        raise ValueError(f"unknown step {op!r}; choose from {', '.join(STEP_RANKS)}")
    if dtype not in STEP_TYPES:
        raise ValueError(f"a step takes {' or '.join(STEP_TYPES)}, not {dtype!r}")
    if passes not in (known := ("forward",) if op in FORWARD_STEPS else ("forward", "both")):
        raise ValueError(f"the passes of {op} are {' or '.join(known)}, not {passes!r}")
    shape = _parse_shape(row[shape_column])
    if STEP_RANKS[op] not in (None, len(shape)):
        raise ValueError(f"{op} takes a shape of {STEP_RANKS[op]} lengths")
    if op.startswith("group_norm") and shape[1] % GROUPS:
        raise ValueError(f"{op} takes a multiple of {GROUPS} channels")
    if op in ATTENTION_STEPS and shape[1] % shape[2]:
        raise ValueError(f"{op} takes a number of key heads that divides the heads")
    layer, axes = op.removesuffix("_nhwc"), (len(shape) - 1,)
    return Workload(row["name"], layer, dtype, shape, axes, "steps", has_backward=passes == "both", is_nhwc=layer != op)


def _require_values(row: dict[str, str], needed: tuple[str, ...]) -> None:
    if empty := [column for column in needed if not row.get(column)]:
        raise ValueError(f"no value for {', '.join(empty)}")


def _parse_shape(text: str) -> tuple[int, ...]:
    lengths = [length.strip() for length in text.lower().split("x")]
    if not all(length.isdecimal() and int(length) > 0 for length in lengths):
        raise ValueError(f"the shape {text!r} is not positive lengths joined by x, such as 4096x768")
    return tuple(map(int, lengths))


def _parse_axes(text: str, rank: int) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if not words or not all(word.removeprefix("-").isdecimal() for word in words):
        raise ValueError(f"the axes {text!r} are not whole numbers, such as 0 2 3")
    axes: set[int] = set()
    for axis in map(int, words):
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} is out of range for a shape of rank {rank}")
        if axis % rank in axes:
            raise ValueError(f"axis {axis} is repeated")
        axes.add(axis % rank)
    return tuple(sorted(axes))
