"""A model's steps in foldsmith, on any device: its PyTorch operators and, for a forward pass, its own functions."""

from __future__ import annotations

from functools import partial
from typing import Any

import foldsmith
import foldsmith.torch as ft
from foldsmith import expr

from contestant import Spellings, plain_spellings
from entrants.torch import Formula
from step_inputs import StepProblem
from workloads import EPSILON, GROUPS, LARGEST_FP8, LARGEST_INT8, SCATTER_STEPS


def spellings(problem: StepProblem) -> Spellings:
    op, found = problem.workload.op, {}
    if operator := _operators(problem.workload.shape[-1:]).get(op):
        found["foldsmith.torch"] = problem.bind(operator)
    if not problem.workload.has_backward and (function := _functions(problem.threads).get(op)):
        found["foldsmith"] = problem.bind(function)
    if traced := {"rms_norm_int8": _int8_norm, "rms_norm_fp8": _fp8_norm}.get(op):
        found["fuse"] = problem.bind(foldsmith.fuse(traced, -1, threads=problem.threads))
    if op == "l1_distances":
        distances = foldsmith.fuse(lambda a, b: abs(a - b).reduce("sum"), matmul=True, threads=problem.threads)
        found["fuse"] = problem.bind(lambda a, b: distances(a, b.mT))
    if op.endswith("topk"):
        k = problem.workload.shape[2]
        found["foldsmith"] = problem.bind(lambda x: foldsmith.topk(x, k, threads=problem.threads)[0])
    if op in SCATTER_STEPS:
        # No peer waits for the GPU to check the index.
        status = problem.inputs[1].new_empty(1).int() if problem.tensor().is_cuda else None
        scatter = partial(
            foldsmith.scatter_reduce, size=problem.workload.shape[1], status=status, threads=problem.threads
        )
        found["foldsmith"] = problem.bind(lambda values, index: scatter(values, index, "sum"))
    return plain_spellings(found)


def _operators(width: tuple[int, ...]) -> dict[str, Formula]:
    return {
        "softmax": lambda x: ft.softmax(x, -1),
        "log_softmax": lambda x: ft.log_softmax(x, -1),
        "cross_entropy": lambda x, targets: ft.cross_entropy(x, targets),
        "logsumexp": lambda x: ft.logsumexp(x, -1),
        "rms_norm": lambda x, weight: ft.rms_norm(x, width, weight, EPSILON),
        "layer_norm": lambda x, weight, bias: ft.layer_norm(x, width, weight, bias, EPSILON),
        "group_norm": lambda x, weight, bias: ft.group_norm(x, GROUPS, weight, bias, EPSILON),
        "batch_norm": lambda x, weight, bias: ft.batch_norm(x, None, None, weight, bias, True, eps=EPSILON),
        "total_norm": lambda *gradients: ft.get_total_norm(gradients),
        "linear": ft.linear,
        "matmul": ft.matmul,
        "weight_gradient": lambda grad, x: ft.matmul(grad.mT, x),
        "attention": lambda *inputs: ft.scaled_dot_product_attention(*inputs, enable_gqa=True),
        "causal_attention": partial(ft.scaled_dot_product_attention, is_causal=True, enable_gqa=True),
    }


def _functions(threads: int | None) -> dict[str, Formula]:
    return {
        "softmax": lambda x: foldsmith.softmax(x, threads=threads),
        "causal_softmax": lambda x, lengths: foldsmith.softmax(x, lengths=lengths, threads=threads),
        "padded_softmax": lambda x, starts: foldsmith.softmax(x, starts=starts, threads=threads),
        "log_softmax": lambda x: foldsmith.log_softmax(x, threads=threads),
        # No peer waits for the GPU to check the tokens.
        "token_logprobs": lambda x, tokens: foldsmith.token_logprobs(x, tokens, wait=False, threads=threads),
        "rms_norm": lambda x, weight: foldsmith.rms_norm(x, weight, EPSILON, threads=threads),
        "layer_norm": lambda x, weight, bias: foldsmith.layer_norm(x, weight, bias, EPSILON, threads=threads),
        "linear": lambda x, weight: foldsmith.matmul(x, weight.mT, threads=threads),
        "matmul": lambda a, b: foldsmith.matmul(a, b, threads=threads),
        "attention": lambda *inputs: foldsmith.attention(*inputs, threads=threads),
    }


def _int8_norm(x: Any, weight: Any) -> Any:
    codes, scale = _scaled_norm(x, weight, LARGEST_INT8)
    return expr.round(codes).astype("int8"), scale


def _fp8_norm(x: Any, weight: Any) -> Any:
    codes, scale = _scaled_norm(x, weight, LARGEST_FP8)
    return codes.astype("float8_e4m3fn"), scale


def _scaled_norm(x: Any, weight: Any, largest_code: int) -> Any:
    y = x * expr.rsqrt((x * x).reduce("mean") + EPSILON) * weight
    scale = y.reduce("absmax") / largest_code
    return y * (1 / scale), scale
