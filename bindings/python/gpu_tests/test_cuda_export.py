"""Exported PTX, launched by CuPy as a user's own runtime would, against the same call on the CPU."""

import cupy
import numpy as np
import pytest
import scipy.sparse

import foldsmith

RANDOM = np.random.default_rng(0)
X, WEIGHT = RANDOM.standard_normal((40, 3000), np.float32), RANDOM.standard_normal(3000, np.float32)
HEADS = RANDOM.standard_normal((3, 2, 4, 50, 64), np.float32)
MATRIX = scipy.sparse.random(500, 3000, 0.02, "csr", np.float32, RANDOM)
RANGES = foldsmith.Ranges([3000], 2000, [(0, 1000, 0, 500), (0, 7, 500, 1500)])
# A function, its arguments, and the arrays that follow the export's tables.
CALLS = [
    (foldsmith.reduce, (X, "mean_var", 0), [X]),
    (foldsmith.rms_norm, (X, WEIGHT, 0.25), [X, WEIGHT]),
    (foldsmith.matmul, (X, WEIGHT), [X, WEIGHT]),
    (foldsmith.attention, tuple(HEADS), list(HEADS)),
    (foldsmith.topk, (X, 9), [X]),
    (foldsmith.segment_reduce, (WEIGHT, [0, 5, 5, 3000], "sum"), [WEIGHT]),
    (foldsmith.scatter_reduce, (X, np.arange(40) % 3, "sum"), [X]),
    (foldsmith.Csr(MATRIX).matvec, (WEIGHT,), [MATRIX.data, WEIGHT]),
    (foldsmith.combine_slices, (X,), [X]),
    (foldsmith.copy_ranges, ([WEIGHT], RANGES, np.zeros(2000, np.float32)), [WEIGHT]),
]


def launch_all(exported, inputs, outputs):
    scratch = cupy.empty(exported.scratch_bytes + 1, np.uint8)
    buffers = {"input": inputs, "output": outputs, "scratch": [scratch]}

    def passed(argument):
        if argument.kind == "number":
            return {4: np.uint32, 8: np.uint64}[argument.bytes](argument.value)
        return np.uint64(buffers[argument.kind][argument.value].data.ptr + argument.offset)

    for launch in exported.launches:
        module = cupy.cuda.Module()
        module.load(launch.source.encode())
        arguments = tuple(passed(argument) for argument in launch.arguments)
        module.get_function(launch.entry)((launch.workgroups,), (launch.threads,), arguments)
        cupy.cuda.Device().synchronize()


@pytest.mark.parametrize(("function", "arguments", "arrays"), CALLS, ids=[call[0].__name__ for call in CALLS])
def test_an_export_has_the_bits_of_the_call(function, arguments, arrays):
    keywords = {"size": 3} if function is foldsmith.scatter_reduce else {}
    exported, expected = (
        foldsmith.export(function, *arguments, target="cuda", **keywords),
        function(*arguments, **keywords),
    )
    expected = expected if isinstance(expected, tuple) else (expected,)
    inputs = [cupy.asarray(array) for array in [np.frombuffer(table, np.uint8) for table in exported.tables] + arrays]
    outputs = [cupy.zeros(array.shape, array.dtype) for array in expected]
    launch_all(exported, inputs, outputs)
    assert all(found.get().tobytes() == wanted.tobytes() for found, wanted in zip(outputs, expected, strict=True))


def test_segments_on_a_gpu_are_refused():
    with pytest.raises(ValueError, match="on the CPU"):
        foldsmith.export(foldsmith.segment_reduce, cupy.asarray(WEIGHT), [0, 3000], "sum")
