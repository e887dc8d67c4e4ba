"""torch.compile, specialised to the workload's shape."""

from __future__ import annotations

from functools import partial

import torch

from contestant import Contestant, Spellings, TensorProblem
from entrants.torch import Formula, formulas


def spellings(problem: TensorProblem) -> Spellings:
    first = list(formulas(problem.workload).items())[:1]
    return {name: partial(_compile, formula, problem) for name, formula in first}


def compile_afresh(formula: Formula) -> Formula:
    # Earlier workloads' guards would slow each call, and in the end make it fall back to eager mode.
    torch.compiler.reset()
    return torch.compile(formula, fullgraph=True, dynamic=False)


def _compile(formula: Formula, problem: TensorProblem) -> Contestant:
    return Contestant(partial(compile_afresh(formula), *problem.tensors()))
