"""foldsmith, called as a user would call it."""

import foldsmith

from contestant import Spellings, plain_spellings
from inputs import Problem


def spellings(problem: Problem) -> Spellings:
    x = problem.tensor() if problem.workload.dtype == "bf16" else problem.storage
    op, axis, threads = problem.workload.op, problem.workload.axis, problem.threads
    return plain_spellings({"reduce": lambda: foldsmith.reduce(x, op, axis=axis, threads=threads)})
