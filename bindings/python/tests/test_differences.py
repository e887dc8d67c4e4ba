"""Runs every cell of the table of differences in docs/numerics.md."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidGraph

from foldsmith import reduce


def documented_rows():
    page = (Path(__file__).parents[3] / "docs" / "numerics.md").read_text(encoding="utf-8")
    section = page.split("## Differences from NumPy, PyTorch and ONNX")[1].split("\n## ")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines() if line.startswith("| ")]
    assert rows[0] == ["Case", "foldsmith", "NumPy", "PyTorch", "ONNX Runtime"]
    return {case: cells for case, *cells in rows[1:]}


def operator(name, axes=None):
    def run(x):
        constants = [] if axes is None else [onnx.numpy_helper.from_array(np.array(axes, np.int64), "axes")]
        node = onnx.helper.make_node(name, ["x", *(constant.name for constant in constants)], ["y"], keepdims=0)
        source = onnx.helper.make_tensor_value_info("x", onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        graph = onnx.helper.make_graph([node], name, [source], [onnx.ValueInfoProto(name="y")], constants)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=9)
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]

    return run


def ours(*arguments, **keywords):
    return lambda x: reduce(x, *arguments, **keywords)


M = np.float32([[1, 2], [3, 4]])
BYTES = np.uint8([200, 100])
WITH_NAN = np.float32([3, np.nan, 1, 5])

# The input, then what each column does with it.
CASES = {
    "var of `m`, default correction": (M, ours("var"), np.var, torch.var, None),
    "var of `m`, correction 4": (
        M,
        ours("var", correction=4),
        lambda x: x.var(ddof=4),
        lambda x: x.var(correction=4),
        None,
    ),
    "first result of mean_var (`var_mean`) of `m`": (
        M,
        lambda x: reduce(x, "mean_var")[0],
        None,
        lambda x: torch.var_mean(x)[0],
        None,
    ),
    "sum of `m` over an empty list of axes": (
        M,
        ours("sum", ()),
        lambda x: x.sum(()),
        lambda x: x.sum(()),
        operator("ReduceSum", []),
    ),
    "sum of `m` over axes (0, 0)": (
        M,
        ours("sum", (0, 0)),
        lambda x: x.sum((0, 0)),
        lambda x: x.sum((0, 0)),
        operator("ReduceSum", [0, 0]),
    ),
    "argmax of `m`, no axis given": (M, ours("argmax"), np.argmax, torch.argmax, operator("ArgMax")),
    "argmax of `m` over axes (0, 1)": (
        M,
        ours("argmax", (0, 1)),
        lambda x: x.argmax((0, 1)),
        lambda x: x.argmax((0, 1)),
        None,
    ),
    "sum of u8 [200, 100]": (BYTES, ours("sum"), np.sum, torch.sum, operator("ReduceSum")),
    "sum of i32 [2147483647, 1]": (np.int32([2147483647, 1]), ours("sum"), np.sum, torch.sum, operator("ReduceSum")),
    "mean of i32 [1, 2]": (np.int32([1, 2]), ours("mean"), np.mean, torch.mean, operator("ReduceMean")),
    "any of u8 [200, 100]": (BYTES, ours("any"), np.any, torch.any, None),
    "absmax (max of abs) of i8 [-128, 5]": (
        np.int8([-128, 5]),
        ours("absmax"),
        lambda x: abs(x).max(),
        lambda x: abs(x).max(),
        None,
    ),
    "sum of [1.5, 1.5] as i32": (
        np.float32([1.5, 1.5]),
        ours("sum", dtype="i32"),
        lambda x: x.sum(dtype=np.int32),
        lambda x: x.sum(dtype=torch.int32),
        None,
    ),
    "sum of [2049, -2048] as f16": (
        np.float32([2049, -2048]),
        ours("sum", dtype="f16"),
        lambda x: x.sum(dtype=np.float16),
        lambda x: x.sum(dtype=torch.float16),
        None,
    ),
    "sum of 4096 x 2 f16 ones over axis 0": (
        np.ones((4096, 2), np.float16),
        ours("sum", 0),
        lambda x: x.sum(0),
        lambda x: x.sum(0),
        operator("ReduceSum", [0]),
    ),
    "l2 of [1e30, 1e30]": (
        np.float32([1e30, 1e30]),
        ours("l2"),
        np.linalg.norm,
        torch.linalg.vector_norm,
        operator("ReduceL2"),
    ),
    "max of no elements": (np.float32([]), ours("max"), np.max, torch.amax, operator("ReduceMax")),
    "mean of no elements": (np.float32([]), ours("mean"), np.mean, torch.mean, operator("ReduceMean")),
    "max of [3, NaN, 1, 5]": (WITH_NAN, ours("max"), np.max, torch.amax, operator("ReduceMax")),
    "argmax of [3, NaN, 1, 5]": (WITH_NAN, ours("argmax"), np.argmax, torch.argmax, operator("ArgMax")),
}


def cell(function, x):
    if function is None:
        return "-"
    try:
        result = function(x)
    except (TypeError, ValueError, RuntimeError, InvalidGraph):
        return "error"
    result = result.numpy() if isinstance(result, torch.Tensor) else result
    kind = result.dtype.kind
    values = ", ".join(format(value, "g" if kind == "f" else "d") for value in result.ravel().tolist())
    dtype = "bool" if kind == "b" else f"{kind}{result.itemsize * 8}"
    return f"[{values}] {dtype}" if result.ndim else f"{values} {dtype}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:var.*degrees of freedom:UserWarning")
@pytest.mark.parametrize("case", documented_rows() | CASES)
def test_row(case):
    x, *functions = CASES[case]
    inputs = (x, x, torch.from_numpy(x), x)
    assert [cell(function, x) for function, x in zip(functions, inputs, strict=True)] == documented_rows()[case]
