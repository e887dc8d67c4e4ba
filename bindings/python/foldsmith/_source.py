"""What `explain` and `export` return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Explanation:
    """How a kernel works on a target. The texts are for people, and change from release to release.

    plan: the loops, tiles, threads and scratch.
    reasons: why the plan is as it is, with a sentence for each decision.
    ir: each kernel in the vector or the subgroup IR.
    code: the PTX, HIP or WGSL of a GPU target.
    """

    target: str
    plan: str
    reasons: tuple[str, ...]
    ir: str = field(repr=False)
    code: str | None = field(repr=False)

    def __str__(self) -> str:
        return "\n".join([f"target: {self.target}", self.plan, *self.reasons])


@dataclass(frozen=True)
class Argument:
    """One argument of a launch.

    value: the position of an input or an output, or the bits of a number.
    offset: the byte of the input, the output or the scratch at which the argument starts.
    bytes: the size of a number or of a part of the scratch.
    """

    kind: Literal["input", "output", "scratch", "number"]
    value: int
    offset: int
    bytes: int


@dataclass(frozen=True)
class Launch:
    """A module of PTX, HIP or WGSL, whose function `entry` is launched as `workgroups` blocks of `threads` threads."""

    source: str = field(repr=False)
    entry: str
    workgroups: int
    threads: int
    arguments: tuple[Argument, ...]


@dataclass(frozen=True)
class Export:
    """The launches of one call, to be run in order, and the working memory that they share.

    tables: for segments and ranges, the contents of the first inputs. The call's own arrays follow them.
    """

    launches: tuple[Launch, ...]
    scratch_bytes: int
    tables: tuple[bytes, ...] = field(repr=False)
