"""foldsmith in memory order, on any device, where that may differ from the logical one."""

from functools import partial

import foldsmith

from contestant import Spellings, TensorProblem, plain_spellings
from entrants.foldsmith import arrays
from inputs import Problem
from reference import is_rounded


def spellings(problem: TensorProblem) -> Spellings:
    workload, threads = problem.workload, problem.threads if isinstance(problem, Problem) else None
    if len(workload.axes) == 1 or not is_rounded(workload):
        return {}
    # On a CPU it gets the array that the logical order gets, since NumPy's and PyTorch's cost a call different times.
    array = arrays(problem)[0] if isinstance(problem, Problem) else problem.tensor()
    call = partial(foldsmith.reduce, array, workload.op, workload.axis, order="memory", threads=threads)
    return plain_spellings({"reduce": call})
