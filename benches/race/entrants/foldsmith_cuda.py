"""foldsmith on CUDA tensors, called as a user would call it."""

from contestant import Spellings, TensorProblem, plain_spellings
from entrants.foldsmith_calls import calls


def spellings(problem: TensorProblem) -> Spellings:
    return plain_spellings(calls(problem.workload, problem.tensors(), None))
