"""PyTorch's layer operators that compute the statistic on their way. Only the operator is timed."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from contestant import Contestant, Spellings, TensorProblem, moments
from workloads import FLOAT_TYPES

EPSILON = 1e-12


def spellings(problem: TensorProblem) -> Spellings:
    workload, x = problem.workload, problem.tensor()
    op, floats = workload.op, workload.dtype in FLOAT_TYPES
    found: Spellings = {}
    if floats and op in ("var", "mean_var") and (channels := workload.around_kept()):
        found["batch_norm_update_stats"] = partial(_batch_norm, op, x.view(channels).squeeze(2))
        if x.is_cuda:
            found["batch_norm_stats"] = partial(_batch_norm_on_cuda, op, x.view(channels).squeeze(2))
    if not (shape := workload.around_reduced()):
        return found
    lines, trailing = x.view(shape).squeeze(2), shape[2] == 1
    if op in ("min", "max", "argmin", "argmax"):
        found[f"{op.removeprefix('arg')}(dim)"] = partial(_extreme, op, lines)
    if not floats:
        return found
    if op in ("var", "mean_var") and trailing:
        found["native_layer_norm"] = partial(_layer_norm, op, lines)
    if op == "mean":
        found["avg_pool2d"] = partial(_average_pool, x.view(shape))
    if op == "logsumexp":
        found["log_softmax"] = partial(_log_softmax, lines)
    if op in ("sumsq", "l2") and workload.output_count == 1:
        found["dot"] = partial(_dot, op, x.view(-1))
    return found


def _batch_norm(op: str, x: Any) -> Contestant:
    return Contestant(lambda: torch.batch_norm_update_stats(x, None, None, 0.0), lambda stats: moments(op, *stats))


def _batch_norm_on_cuda(op: str, x: Any) -> Contestant:
    return Contestant(
        lambda: torch.batch_norm_stats(x, EPSILON),
        lambda stats: moments(op, stats[0], stats[1].double() ** -2 - EPSILON),
    )


def _layer_norm(op: str, rows: Any) -> Contestant:
    width = rows.shape[1:]
    return Contestant(
        lambda: torch.native_layer_norm(rows, width, None, None, EPSILON),
        lambda result: moments(op, result[1], result[2].double() ** -2 - EPSILON),
    )


def _extreme(op: str, lines: Any) -> Contestant:
    search = getattr(torch, op.removeprefix("arg"))
    return Contestant(lambda: search(lines, 1), lambda found: found.indices if op.startswith("arg") else found.values)


def _average_pool(x: Any) -> Contestant:
    outer, reduced, inner = x.shape
    # Trailing axes make a channels-first image, the others a channels-last one.
    image = x.view(1, outer, 1, reduced) if inner == 1 else x.view(outer, 1, reduced, inner).permute(0, 3, 1, 2)
    return Contestant(lambda: torch.nn.functional.avg_pool2d(image, (1, reduced)))


def _log_softmax(lines: Any) -> Contestant:
    return Contestant(lambda: lines.log_softmax(1), lambda logs: lines[:, 0].double() - logs[:, 0])


def _dot(op: str, vector: Any) -> Contestant:
    return Contestant(lambda: vector.dot(vector), lambda squares: squares.sqrt() if op == "l2" else squares)
