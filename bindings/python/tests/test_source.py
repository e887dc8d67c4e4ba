import struct

import numpy as np
import pytest
import scipy.sparse

import foldsmith

X = np.zeros((2, 100_000), np.float32)
SUMS = foldsmith.compile("sum", 1)


def arguments(exported, kind):
    return [argument for launch in exported.launches for argument in launch.arguments if argument.kind == kind]


@pytest.mark.parametrize(("target", "mark"), [("cuda", ".entry"), ("hip", "__global__"), ("wgpu", "@compute")])
def test_an_export_has_the_source_and_the_buffers(target, mark):
    exported = SUMS.export(X, target=target)
    for launch in exported.launches:
        assert mark in launch.source and launch.entry in launch.source and launch.workgroups * launch.threads > 0
    assert [each.value for each in arguments(exported, "input") + arguments(exported, "output")] == [0, 0]
    assert max(each.offset + each.bytes for each in arguments(exported, "scratch")) <= exported.scratch_bytes
    assert mark in SUMS.explain(X, target=target).code
    assert exported == foldsmith.compile("sum", 1, target=target).export(X)


def test_numbers_become_arguments_and_arrays_keep_their_order():
    scaled, x = foldsmith.fuse(lambda a, scale, b: (a * scale + b).reduce("max"), 1), X[:, :50]
    exported, other = (scaled.export(x, scale, x[0], target="cuda") for scale in (0.3, 7.0))
    assert [each.value for each in arguments(exported, "input")] == [0, 1]
    assert struct.unpack("I", struct.pack("f", 0.3))[0] in [each.value for each in arguments(exported, "number")]
    assert exported != other and exported.launches[0].source == other.launches[0].source


def test_out_is_described_and_not_written():
    x, out = np.ones((4, 50), np.float32), np.zeros(8, np.float32)
    assert SUMS.export(x, out=out[:4], target="hip") == SUMS.export(x, target="hip")
    assert SUMS.export(x, out=out[::2], target="hip") != SUMS.export(x, target="hip")
    added = foldsmith.compile("sum", 1, accumulate=True).export(x, out=out[:4], target="hip")
    assert [each.value for each in arguments(added, "input")] == [0, 1]
    assert not out.any()
    with pytest.raises(ValueError, match="out has shape"):
        SUMS.explain(x, out=out)


def test_any_cpu_target_is_explained():
    assert SUMS.explain(X).target == foldsmith.targets()[0]
    for target in ("avx512", "neon"):
        explanation = SUMS.explain(X, target=target)
        assert explanation.target == target and explanation.reasons and explanation.ir
        assert explanation.plan in str(explanation)


ROWS, RANGES = np.ones((4, 64), np.float32), foldsmith.Ranges([64], 64, [(0, 0, 8, 16)])
MATRIX = foldsmith.Csr(scipy.sparse.csr_array(ROWS))
# A function, its arguments and keywords, and the numbers of its input and output arrays.
EXPLAINED = [
    (SUMS, (ROWS,), {}, 1, 1),
    (foldsmith.reduce, (ROWS, "mean_var", 1), {}, 1, 2),
    (foldsmith.softmax, (ROWS,), {"mask": ROWS > 0}, 2, 1),
    (foldsmith.log_softmax, (ROWS,), {}, 1, 1),
    (foldsmith.rms_norm, (ROWS, ROWS[0]), {"return_stats": True}, 2, 2),
    (foldsmith.layer_norm, (ROWS, ROWS[0], ROWS[1]), {}, 3, 1),
    (foldsmith.token_logprobs, (ROWS, np.arange(4)), {}, 2, 1),
    (foldsmith.matmul, (ROWS, ROWS.T), {}, 2, 1),
    (foldsmith.matmul, (ROWS, ROWS.T, 2.0), {"after": lambda product, scale: product * scale}, 2, 1),
    (foldsmith.topk, (ROWS, 3), {}, 1, 2),
    (foldsmith.segment_reduce, (ROWS, [0, 1, 4], ["min", "max"]), {}, 1, 2),
    (foldsmith.scatter_reduce, (ROWS, [1, 0, 1, 1], "sum"), {"size": 2}, 1, 1),
    (MATRIX.matvec, (ROWS[0],), {"alpha": 2}, 2, 1),
]
ONLY_EXPORTED = [
    (foldsmith.attention, (ROWS, ROWS, ROWS), {"causal": True}, 3, 1),
    (foldsmith.combine_slices, (ROWS,), {}, 1, 1),
    (foldsmith.copy_ranges, ([ROWS[0]], RANGES, np.zeros(64, np.float32)), {}, 1, 1),
]


@pytest.mark.parametrize(("function", "given", "keywords", "inputs", "outputs"), EXPLAINED + ONLY_EXPORTED)
def test_each_function_exports_its_arrays_after_its_tables(function, given, keywords, inputs, outputs):
    exported = foldsmith.export(function, *given, target="hip", **keywords)
    assert all("__global__" in launch.source for launch in exported.launches)
    first = len(exported.tables)
    assert {each.value for each in arguments(exported, "input") if each.value >= first} == set(
        range(first, first + inputs)
    )
    assert {each.value for each in arguments(exported, "output")} == set(range(outputs))


@pytest.mark.parametrize(("function", "given", "keywords"), [call[:3] for call in EXPLAINED])
def test_each_function_is_explained(function, given, keywords):
    assert foldsmith.explain(function, *given, **keywords).target == foldsmith.targets()[0]
    assert ".entry" in foldsmith.explain(function, *given, target="cuda", **keywords).code


def test_a_function_that_is_exported_writes_nothing():
    out = np.zeros((4, 128), np.float32)
    foldsmith.export(foldsmith.softmax, ROWS, out=out[:, :64], target="cuda")
    foldsmith.export(foldsmith.copy_ranges, [ROWS[0]], RANGES, out[0, :64], target="cuda")
    foldsmith.export(MATRIX.matvec, ROWS[0], out[:, 0], target="cuda")
    assert not out.any()


def test_other_functions_are_refused_by_name():
    for function in (foldsmith.reduce_many, foldsmith.compile, np.sum):
        with pytest.raises(TypeError, match=f"got {function.__name__}$"):
            foldsmith.export(function, ROWS, target="cuda")
    for function, given, *_ in ONLY_EXPORTED:
        with pytest.raises(TypeError, match=f"got {function.__name__}$"):
            foldsmith.explain(function, *given)
    with pytest.raises(ValueError, match="at most 8 results"):
        foldsmith.export(foldsmith.segment_reduce, ROWS, [0, 4], ["sum"] * 9, target="cuda")


def test_targets_that_cannot_do_the_job_are_refused():
    with pytest.raises(ValueError, match="only cuda, hip and wgpu"):
        SUMS.export(X, target="avx2")
    with pytest.raises(ValueError, match="target"):
        SUMS.explain(X, target="tpu")
    for run in (
        lambda: foldsmith.reduce(X, "sum", target="hip"),
        lambda: foldsmith.compile("sum", target="hip")(X),
        lambda: foldsmith.topk(X, 1, target="hip"),
        lambda: foldsmith.segment_reduce(X, [0, 2], "sum", target="hip"),
        lambda: foldsmith.combine_slices(X, target="hip"),
        lambda: MATRIX.matvec(ROWS[0], target="hip"),
    ):
        with pytest.raises(ValueError, match="export"):
            run()
