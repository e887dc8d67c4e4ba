"""A workload as ONNX graphs, whose inputs have the names in INPUTS."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from contestant import moments
from workloads import EPSILON as NORM_EPSILON
from workloads import FLOAT_TYPES, Workload

INPUTS = ("x", "y", "z")
ONNX_TYPES = {
    "f32": TensorProto.FLOAT,
    "f64": TensorProto.DOUBLE,
    "f16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    **{f"i{bits}": getattr(TensorProto, f"INT{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(TensorProto, f"UINT{bits}") for bits in (8, 16, 32, 64)},
    "bool": TensorProto.BOOL,
}
REAL_OPERATORS = {"mean": "ReduceMean", "l2": "ReduceL2", "logsumexp": "ReduceLogSumExp"}
OPERATORS = {
    "sum": "ReduceSum",
    "prod": "ReduceProd",
    "l1": "ReduceL1",
    "sumsq": "ReduceSumSquare",
    "min": "ReduceMin",
    "max": "ReduceMax",
    "absmax": "ReduceMax",
    "all": "ReduceMin",
    "any": "ReduceMax",
    **REAL_OPERATORS,
}
SEARCHES = {"argmin": "ArgMin", "argmax": "ArgMax"}
VARIANCES = ("var", "mean_var")
EPSILON = 1e-12


@dataclass
class Graph:
    shape: tuple[int, ...]
    result_type: str
    nodes: list[Any] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    statistic: Callable[[tuple[Any, ...]], Any] = lambda outputs: outputs
    opset: int = 20

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Appends a node, and returns the name of its result."""
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, values: Any) -> str:
        return self.add("Constant", value=numpy_helper.from_array(values))


def graphs(workload: Workload) -> dict[str, Graph]:
    op, dtype, shape = workload.op, workload.dtype, workload.around_reduced()
    found = {}
    for working_type in _working_types(workload):
        name = "reduce" if working_type == dtype else f"cast to {working_type}, reduce"
        if workload.table == "fused":
            found[name] = _fused(workload, working_type)
        elif op in SEARCHES and shape:
            found[name] = _search(workload, shape, working_type)
        elif op in OPERATORS or op in VARIANCES:
            found[name] = _reduction(workload, working_type)
    if shape and shape[2] == 1 and dtype == "f32":
        if op == "mean":
            found["GlobalAveragePool"] = _average_pool(*shape[:2])
        if op in VARIANCES:
            found["LayerNormalization"] = _layer_norm(op, *shape[:2])
    return found


def _working_types(workload: Workload) -> list[str]:
    """The input's own type, and a wider one where kernels for it are rare."""
    op, dtype = workload.op, workload.dtype
    if op in ("any", "all"):
        return ["bool", "u8"] if dtype == "bool" else ["bool"]
    if dtype in FLOAT_TYPES:
        return [dtype] if dtype in ("f32", "f64") else [dtype, "f32"]
    if op in REAL_OPERATORS or op in VARIANCES:
        return ["f64"]
    return [dtype] if dtype in ("i32", "i64") else [dtype, "i32", "i64"]


def _input(graph: Graph, workload: Workload, working_type: str) -> str:
    return "x" if working_type == workload.dtype else graph.add("Cast", "x", to=ONNX_TYPES[working_type])


def _search(workload: Workload, shape: tuple[int, int, int], working_type: str) -> Graph:
    graph = Graph(shape if shape[2] > 1 else shape[:2], "i64")
    graph.outputs = [graph.add(SEARCHES[workload.op], _input(graph, workload, working_type), axis=1)]
    return graph


def _reduction(workload: Workload, working_type: str) -> Graph:
    graph = Graph(workload.shape, working_type)
    x, axes = _input(graph, workload, working_type), graph.constant(np.array(workload.axes, np.int64))
    if workload.op in VARIANCES:
        mean = graph.add("ReduceMean", x, axes)
        centred = graph.add("Sub", x, mean)
        variance = graph.add("ReduceMean", graph.add("Mul", centred, centred), axes)
        graph.outputs = [mean, variance] if workload.op == "mean_var" else [variance]
    else:
        graph.outputs = [graph.add(OPERATORS[workload.op], graph.add("Abs", x) if workload.op == "absmax" else x, axes)]
    return graph


def _fused(workload: Workload, working_type: str) -> Graph:
    graph, op = Graph(workload.shape, working_type), workload.op
    dtypes = [workload.dtype, *(dtype for _, dtype in workload.further_inputs)]
    x, *others = (
        name if dtype == working_type else graph.add("Cast", name, to=ONNX_TYPES[working_type])
        for name, dtype in zip(INPUTS, dtypes)
    )

    def reduce(operator: str, value: str) -> str:
        return graph.add(operator, value, graph.constant(np.array(workload.axes, np.int64)))

    if op == "squared_error":
        graph.outputs = [reduce("ReduceSumSquare", graph.add("Sub", x, *others))]
    elif op == "masked_mean":
        graph.outputs = [
            graph.add("Div", reduce("ReduceSum", graph.add("Mul", x, *others)), reduce("ReduceSum", *others))
        ]
    elif op == "min_max_sum":
        graph.outputs = [reduce(operator, x) for operator in ("ReduceMin", "ReduceMax", "ReduceSum")]
    elif op == "softmax":
        graph.outputs = [graph.add("Softmax", x)]
    elif op == "layer_norm":
        graph.outputs = [graph.add("LayerNormalization", x, *others, epsilon=NORM_EPSILON)]
    else:
        graph.opset = 23  # The first with this operator.
        graph.outputs = [graph.add("RMSNormalization", x, *others, epsilon=NORM_EPSILON)]
    return graph


def _average_pool(rows: int, width: int) -> Graph:
    graph = Graph((1, rows, width), "f32")
    graph.outputs = [graph.add("GlobalAveragePool", "x")]
    return graph


def _layer_norm(op: str, rows: int, width: int) -> Graph:
    graph = Graph((rows, width), "f32", outputs=["normalised", "mean", "inverse_deviation"])
    scale = graph.constant(np.ones(width, np.float32))
    graph.nodes.append(helper.make_node("LayerNormalization", ["x", scale], graph.outputs, epsilon=EPSILON))
    graph.statistic = lambda outputs: moments(op, outputs[1], outputs[2] ** -2 - EPSILON)
    return graph
