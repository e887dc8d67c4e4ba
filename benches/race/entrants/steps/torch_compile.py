"""A model's steps under torch.compile, which compiles the backward pass too."""

from __future__ import annotations

from contestant import Contestant, Spellings
from entrants.steps.torch import formulas
from entrants.torch_compile import compile_afresh
from step_inputs import StepProblem


def spellings(problem: StepProblem) -> Spellings:
    (name, formula), *_ = formulas(problem.workload).items()
    return {name: lambda: Contestant(problem.bind(compile_afresh(formula)))}
