"""Liger-Kernel's Triton kernels, through its autograd functions."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.group_norm import LigerGroupNormFunction
from liger_kernel.ops.grpo_loss import fused_selective_log_softmax
from liger_kernel.ops.layer_norm import LigerLayerNormFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.softmax import LigerSoftmaxFunction

from contestant import Contestant, Spellings, plain_spellings
from entrants.torch import Formula
from step_inputs import StepProblem
from workloads import EPSILON, GROUPS

FORMULAS: dict[str, Formula] = {
    "softmax": LigerSoftmaxFunction.apply,
    # No offset, Llama's rounding, and a new tensor for the gradient: by default it overwrites the upstream one.
    "rms_norm": lambda x, weight: LigerRMSNormFunction.apply(x, weight, EPSILON, 0.0, "llama", False, None),
    "layer_norm": lambda x, weight, bias: LigerLayerNormFunction.apply(x, weight, bias, EPSILON),
    "group_norm": lambda x, weight, bias: LigerGroupNormFunction.apply(x, weight, bias, len(weight), GROUPS, EPSILON),
}


def spellings(problem: StepProblem) -> Spellings:
    op = problem.workload.op
    if op == "cross_entropy":
        return {op: partial(_cross_entropy, problem)}
    if op == "token_logprobs":
        return {"fused_selective_log_softmax": partial(_token_logprobs, problem)}
    return plain_spellings({op: problem.bind(FORMULAS[op])}) if op in FORMULAS else {}


def _cross_entropy(problem: StepProblem) -> Contestant:
    """It can only write the gradient over the logits, so it gets a copy. The first call is the one that is checked."""
    logits, targets = problem.inputs
    own = replace(problem, inputs=[logits.clone(), targets])
    return Contestant(own.bind(lambda x, targets: LigerCrossEntropyFunction.apply(x, targets, None)[0]))


def _token_logprobs(problem: StepProblem) -> Contestant:
    """It takes a batch of sequences, and skips the logits of each one's last position."""
    logits, tokens = problem.inputs
    sequence = torch.cat([logits, logits[:1]])[None]
    call = partial(fused_selective_log_softmax, sequence, tokens[None], temperature=1.0)
    return Contestant(call, lambda batch: batch[0])
