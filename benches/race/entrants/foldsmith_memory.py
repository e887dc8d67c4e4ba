"""foldsmith in memory order, on any device, where that may differ from the logical one."""

from functools import partial

import foldsmith

from contestant import Spellings, TensorProblem, plain_spellings
from reference import is_rounded


def spellings(problem: TensorProblem) -> Spellings:
    workload, threads = problem.workload, getattr(problem, "threads", None)
    if len(workload.axes) == 1 or not is_rounded(workload):
        return {}
    call = partial(foldsmith.reduce, problem.tensor(), workload.op, workload.axis, order="memory", threads=threads)
    return plain_spellings({"reduce": call})
