"""foldsmith on a CUDA tensor, called as a user would call it."""

import foldsmith

from contestant import Spellings, TensorProblem, plain_spellings


def spellings(problem: TensorProblem) -> Spellings:
    x, op, axis = problem.tensor(), problem.workload.op, problem.workload.axis
    return plain_spellings({"reduce": lambda: foldsmith.reduce(x, op, axis)})
