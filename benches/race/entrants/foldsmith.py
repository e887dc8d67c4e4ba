"""foldsmith, called as a user would call it."""

from contestant import Spellings, plain_spellings
from entrants.foldsmith_calls import calls
from inputs import Problem


def spellings(problem: Problem) -> Spellings:
    arrays = problem.tensors() if problem.workload.dtype == "bf16" else problem.arrays
    return plain_spellings(calls(problem.workload, arrays, problem.threads))
