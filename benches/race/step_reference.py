"""A step's right results, from PyTorch's operators and gradients in f64, and the least bytes that it must move."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from entrants.steps.torch import formulas
from reference import STRICT_TOLERANCES
from step_inputs import StepProblem

# PyTorch's bf16 gradients take the exponential of a rounded logarithm, which costs them a few percent.
PEER_TOLERANCE = 5e-2
# The largest error may be this many tolerances of the largest element.
WORST_ELEMENT_ALLOWANCE = 4
# A value near a tie may round to the next code. These are the widest gaps between two codes.
CODE_GAPS = {torch.int8: 1, torch.float8_e4m3fn: 32}


@dataclass(frozen=True)
class Traffic:
    """A step's bytes as a copy, which reads and writes `copied` bytes, and a plain read of the rest."""

    copied: int
    read: int

    @property
    def total(self) -> int:
        return 2 * self.copied + self.read


class StepReference:
    def __init__(self, problem: StepProblem) -> None:
        self._problem = problem
        inputs = [x.double() if x.is_floating_point() else x for x in problem.inputs]
        upstream = None if problem.upstream is None else problem.upstream.double()
        formula, *_ = formulas(problem.workload).values()
        self._expected = _parts(replace(problem, inputs=inputs, upstream=upstream).bind(formula)())

    def traffic(self) -> Traffic:
        """Each pass reads its inputs once and writes its results once. Masked elements are written, but not read."""
        problem, element_bytes = self._problem, self._problem.tensor().itemsize
        written = sum(part.numel() * min(part.itemsize, element_bytes) for part in self._expected)
        read = sum(x.nbytes for x in problem.inputs)
        if problem.workload.op in ("causal_softmax", "padded_softmax"):
            read -= int((self._expected[0] == 0).sum()) * element_bytes
        if problem.upstream is not None:
            read = 2 * read + problem.upstream.nbytes
        copied = min(written, (read + written) // 2)
        return Traffic(copied, read + written - 2 * copied)

    def fault(self, result: Any, strict: bool) -> str | None:
        """What is wrong with a result, if anything.

        Gradients cancel, so an element cannot be judged by its own size. The mean error finds a wrong formula, and the
        largest finds a wrong element.
        """
        parts = _parts(result)
        if len(parts) != len(self._expected):
            return f"{len(parts)} results instead of {len(self._expected)}"
        tolerance = STRICT_TOLERANCES[self._problem.workload.dtype] if strict else PEER_TOLERANCE
        for number, (actual, expected) in enumerate(zip(parts, self._expected)):
            if actual.shape != expected.shape:
                return f"result {number} has the shape {tuple(actual.shape)} instead of {tuple(expected.shape)}"
            errors, sizes = (actual.double() - expected.double()).abs_(), expected.double().abs()
            gap = CODE_GAPS.get(expected.dtype, 0)
            if not errors.sum() <= tolerance * sizes.sum() + gap:
                return f"result {number} is off by {errors.sum() / sizes.sum():.1e} of its mean size"
            if not errors.max() <= WORST_ELEMENT_ALLOWANCE * tolerance * sizes.max() + gap:
                return f"result {number} is off by {errors.max():.3g} at element {errors.argmax()}"
        return None


def _parts(result: Any) -> list[Tensor]:
    return [part.detach() for part in (result if isinstance(result, tuple) else (result,))]
