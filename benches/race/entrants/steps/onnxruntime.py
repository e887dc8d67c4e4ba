"""The forward steps as graphs for ONNX Runtime, whose inference build has no gradients."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from contestant import Contestant, Spellings
from entrants.onnx_graphs import ONNX_TYPES, Graph
from entrants.onnxruntime import Input, run_graph
from step_inputs import StepProblem
from workloads import EPSILON, LARGEST_INT8

ONE_OPERATOR: dict[str, tuple[str, dict[str, Any]]] = {
    "softmax": ("Softmax", {}),
    "log_softmax": ("LogSoftmax", {}),
    "rms_norm": ("RMSNormalization", {"epsilon": EPSILON}),
    "layer_norm": ("LayerNormalization", {"epsilon": EPSILON}),
}
OPS = (*ONE_OPERATOR, "causal_softmax", "padded_softmax", "token_logprobs", "rms_norm_int8", "total_norm")


def spellings(problem: StepProblem) -> Spellings:
    workload = problem.workload
    if workload.has_backward or workload.op not in OPS:
        return {}
    # It has few kernels for bf16.
    return {
        f"in {working}": partial(_contestant, problem, working) for working in dict.fromkeys([workload.dtype, "f32"])
    }


def _contestant(problem: StepProblem, working_type: str) -> Contestant:
    dtype = problem.workload.dtype
    inputs = [
        Input(f"input{number}", dtype if x.is_floating_point() else "i64", _storage(x))
        for number, x in enumerate(problem.inputs)
    ]
    graph = Graph(problem.workload.shape, dtype, opset=23)

    def cast(value: str, to: str) -> str:
        return value if working_type == dtype else graph.add("Cast", value, to=ONNX_TYPES[to])

    values = [each.name if each.dtype == "i64" else cast(each.name, working_type) for each in inputs]
    if problem.workload.op == "rms_norm_int8":
        graph.outputs, types = _int8_norm(graph, *values), ["i8", "f32"]
    else:
        graph.outputs, types = [cast(_result(graph, problem.workload.op, values), dtype)], [dtype]
    contestant = run_graph(graph, inputs, types, problem.threads or 0)
    return replace(contestant, statistic=lambda results: tuple(map(torch.tensor, contestant.statistic(results))))


def _storage(x: torch.Tensor) -> Any:
    return (x.view(torch.uint16) if x.dtype == torch.bfloat16 else x).numpy()


def _result(graph: Graph, op: str, values: list[str]) -> str:
    if op in ONE_OPERATOR:
        operator, attributes = ONE_OPERATOR[op]
        return graph.add(operator, *values, **attributes)
    if op == "total_norm":
        squares = [graph.add("ReduceSumSquare", value, keepdims=0) for value in values]
        return graph.add("Sqrt", graph.add("Sum", *squares))
    x, integers = values
    if op == "token_logprobs":
        return graph.add("Neg", graph.add("SoftmaxCrossEntropyLoss", x, integers, reduction="none"))
    keys, bounds = graph.constant(np.arange(graph.shape[-1])), graph.add("Unsqueeze", integers, _last_axis(graph))
    keep = graph.add("Less" if op == "causal_softmax" else "GreaterOrEqual", keys, bounds)
    # Adding a small mask is faster here than a `Where` over all the scores.
    mask = graph.add("Where", keep, graph.constant(np.array(0, "f")), graph.constant(np.array(-np.inf, "f")))
    return graph.add("Softmax", graph.add("Add", x, graph.add("CastLike", mask, x)))


def _int8_norm(graph: Graph, x: str, weight: str) -> list[str]:
    y = graph.add("Cast", graph.add("RMSNormalization", x, weight, epsilon=EPSILON), to=ONNX_TYPES["f32"])
    peak = graph.add("ReduceMax", graph.add("Abs", y), _last_axis(graph), keepdims=0)
    scale = graph.add("Div", peak, graph.constant(np.array(LARGEST_INT8, "f")))
    return [graph.add("QuantizeLinear", y, scale, graph.constant(np.zeros(graph.shape[0], np.int8)), axis=0), scale]


def _last_axis(graph: Graph) -> str:
    return graph.constant(np.array([-1]))
