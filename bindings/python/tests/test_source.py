import struct

import numpy as np
import pytest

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
    ):
        with pytest.raises(ValueError, match="export"):
            run()
