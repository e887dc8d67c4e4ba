"""ONNX Runtime's CPU provider, with the inputs and outputs bound once so that a call copies nothing."""

from __future__ import annotations

from functools import partial
from typing import Any

import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as status

from contestant import Contestant, Spellings, Unsupported
from entrants.onnx_graphs import INPUTS, ONNX_TYPES, Graph, graphs
from inputs import Problem, allocate, decode

IR_VERSION = 9
FATAL_MESSAGES_ONLY = 4


def spellings(problem: Problem) -> Spellings:
    return {name: partial(_bind, graph, problem) for name, graph in graphs(problem.workload).items()}


def _inputs(graph: Graph, problem: Problem) -> list[tuple[str, int, tuple[int, ...]]]:
    layouts = [(graph.shape, problem.workload.dtype), *problem.workload.further_inputs]
    return [(name, ONNX_TYPES[dtype], shape) for name, (shape, dtype) in zip(INPUTS, layouts)]


def _bind(graph: Graph, problem: Problem) -> Contestant:
    session = _open_session(graph, problem)
    binding = session.io_binding()
    for (name, dtype, shape), array in zip(_inputs(graph, problem), problem.arrays):
        binding.bind_input(name, "cpu", 0, dtype, shape, array.ctypes.data)
    outputs = []
    for output in session.get_outputs():
        outputs.append(allocate(tuple(output.shape), graph.result_type))
        binding.bind_output(output.name, "cpu", 0, ONNX_TYPES[graph.result_type], output.shape, outputs[-1].ctypes.data)
    return Contestant(
        partial(session.run_with_iobinding, binding),
        lambda _: graph.statistic(tuple(decode(output, graph.result_type) for output in outputs)),
    )


def _open_session(graph: Graph, problem: Problem) -> Any:
    describe = onnx.helper.make_tensor_value_info
    body = onnx.helper.make_graph(
        graph.nodes,
        problem.workload.name,
        [describe(*each) for each in _inputs(graph, problem)],
        [describe(name, ONNX_TYPES[graph.result_type], None) for name in graph.outputs],
    )
    model = onnx.helper.make_model(
        body, ir_version=IR_VERSION, opset_imports=[onnx.helper.make_opsetid("", graph.opset)]
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = problem.threads
    options.log_severity_level = FATAL_MESSAGES_ONLY
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except (status.NotImplemented, status.InvalidGraph) as error:  # No kernel for this element type.
        raise Unsupported(error) from None
