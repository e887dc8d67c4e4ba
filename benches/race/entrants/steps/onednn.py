"""oneDNN's softmax and norm primitives. A backward pass is a second primitive in the same call."""

from __future__ import annotations

from functools import partial

import torch

from contestant import Contestant, Spellings
from entrants.onednn import primitive
from step_inputs import StepProblem
from workloads import GROUPS

OPS = ("softmax", "log_softmax", "rms_norm", "layer_norm", "group_norm", "batch_norm")


def spellings(problem: StepProblem) -> Spellings:
    return {problem.workload.op: partial(_layer, problem)} if problem.workload.op in OPS else {}


def _layer(problem: StepProblem) -> Contestant:
    workload, op, x = problem.workload, problem.workload.op, problem.tensor()
    parameters = [parameter.float() for parameter in problem.inputs[1:]]
    if op in ("group_norm", "batch_norm"):
        dims = (*workload.shape, workload.is_nhwc, GROUPS)
        statistics = len(x) * GROUPS if op == "group_norm" else x.shape[1]
    else:
        dims, statistics = (workload.output_count, workload.reduced_count, 1), workload.output_count
    inputs, outputs = [x, *parameters], [x]
    if problem.upstream is not None:
        inputs.append(problem.upstream)
        outputs += [x, *parameters]
    result_count = len(outputs)
    # In training a norm also writes its variances and, unless it is an RMS norm, its means.
    if parameters and (workload.has_backward or op == "batch_norm"):
        outputs += [torch.empty(statistics)] * (1 if op == "rms_norm" else 2)
    kind = f"weighted_{op}" if parameters else op
    call = primitive(kind, (workload.dtype, workload.dtype), dims, inputs, outputs, workload.has_backward)
    return Contestant(call, lambda results: tuple(results[:result_count]))
