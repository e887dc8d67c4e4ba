"""CUB's device-wide and segmented reductions as CuPy ships them, called so that nothing else can stand in."""

from __future__ import annotations

from functools import partial

from cupy.cuda import cub

from contestant import Contestant, Spellings, TensorProblem, Unsupported
from entrants.cupy import from_torch, to_torch

OPS = ("sum", "prod", "min", "max", "argmin", "argmax")


def spellings(problem: TensorProblem) -> Spellings:
    return {"cub_reduction": partial(_reduction, problem)} if problem.workload.op in OPS else {}


def _reduction(problem: TensorProblem) -> Contestant:
    workload = problem.workload
    op = cub.cupy_cub_op[f"CUPY_CUB_{workload.op.upper()}"]
    x, axis = from_torch(problem), workload.axis if workload.output_count > 1 else None
    call = partial(cub.cub_reduction, x, op, axis)
    if call() is None:
        raise Unsupported("CuPy has no CUB routine for this type and these axes")
    return Contestant(call, to_torch)
