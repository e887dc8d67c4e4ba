"""ONNX Runtime's CPU provider. A call copies nothing, and allocates its outputs as the other contestants' do."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as status

from contestant import Contestant, Spellings, Unsupported
from entrants.onnx_graphs import INPUTS, ONNX_TYPES, Graph, graphs
from inputs import STORAGE_TYPES, Array, Problem, decode

IR_VERSION = 9
FATAL_MESSAGES_ONLY = 4


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    storage: Array


def spellings(problem: Problem) -> Spellings:
    return {name: partial(_reduction, graph, problem) for name, graph in graphs(problem.workload).items()}


def _reduction(graph: Graph, problem: Problem) -> Contestant:
    arrays = [problem.storage.reshape(graph.shape), *problem.arrays[1:]]
    inputs = list(map(Input, INPUTS, problem.dtypes, arrays))
    return run_graph(graph, inputs, [graph.result_type] * len(graph.outputs), problem.threads)


def run_graph(graph: Graph, inputs: Sequence[Input], result_types: Sequence[str], threads: int) -> Contestant:
    session = _open_session(graph, inputs, result_types, threads)
    if "bf16" not in (*result_types, *(each.dtype for each in inputs)):
        arrays = {each.name: each.storage for each in inputs}
        return Contestant(partial(session.run, graph.outputs, arrays), lambda results: graph.statistic(tuple(results)))
    # NumPy has no bf16, so these take the runtime's own arrays, which cost a call more.
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
    values = {each.name: wrap(each.storage, ONNX_TYPES[each.dtype]) for each in inputs}
    return Contestant(
        partial(session.run_with_ort_values, graph.outputs, values),
        lambda results: graph.statistic(tuple(map(_decode_value, results, result_types))),
    )


def _decode_value(value: Any, dtype: str) -> Array:
    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return decode(np.frombuffer(raw, STORAGE_TYPES[dtype]).reshape(value.shape()), dtype)


def _open_session(graph: Graph, inputs: Sequence[Input], result_types: Sequence[str], threads: int) -> Any:
    describe = onnx.helper.make_tensor_value_info
    body = onnx.helper.make_graph(
        graph.nodes,
        "race",
        [describe(each.name, ONNX_TYPES[each.dtype], each.storage.shape) for each in inputs],
        [describe(name, ONNX_TYPES[dtype], None) for name, dtype in zip(graph.outputs, result_types)],
    )
    model = onnx.helper.make_model(
        body, ir_version=IR_VERSION, opset_imports=[onnx.helper.make_opsetid("", graph.opset)]
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = FATAL_MESSAGES_ONLY
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except (status.NotImplemented, status.InvalidGraph) as error:  # No kernel for this element type.
        raise Unsupported(error) from None
