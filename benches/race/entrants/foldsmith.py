"""foldsmith, called as a user would call it."""

from typing import Any

from contestant import Spellings, plain_spellings
from entrants.foldsmith_calls import calls
from inputs import Problem


def arrays(problem: Problem) -> list[Any]:
    return problem.tensors() if problem.workload.dtype == "bf16" else problem.arrays


def spellings(problem: Problem) -> Spellings:
    return plain_spellings(calls(problem.workload, arrays(problem), problem.threads))
