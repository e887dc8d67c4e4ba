"""The 8-bit floats, against PyTorch's and ml_dtypes' conversions."""

import math
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch

import foldsmith
import foldsmith.torch as ft

EXAMPLE = Path(__file__).parents[3] / "examples/pytorch/fp8_quantisation.py"
each_type = pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])


def cast(x, dtype):
    return foldsmith.fuse(lambda x: x.astype(dtype))(x)


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.double(), expected.double()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(actual.signbit(), expected.signbit() & ~expected.isnan())


def matrix(dtype):
    return torch.randn(5, 700, generator=torch.Generator().manual_seed(0)).to(dtype)


@each_type
def test_every_code_widens_as_in_pytorch(dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(dtype)
    assert_same(cast(codes, torch.float32), codes.float())


@each_type
def test_every_tie_and_its_neighbours_round_as_in_pytorch(dtype):
    # Each tie is a bfloat16, so the f32 values around all of those hold every case.
    bits = (torch.arange(-(2**15), 2**15, dtype=torch.int32) << 16)[:, None] + torch.tensor([0, 1, 0xFFFF]).int()
    x = bits.view(torch.float32)
    # Older releases of PyTorch give NaN past the range of e4m3fn.
    expected = x.clamp(-448, 448) if dtype == torch.float8_e4m3fn else x
    assert_same(cast(x, dtype), expected.to(dtype))


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_numpy_arrays_go_in_and_come_out(dtype):
    wide = np.linspace(-400, 440, 600, dtype=np.float32).reshape(3, 200)
    x = cast(wide, dtype)
    assert x.dtype == dtype and x.tobytes() == wide.astype(dtype).tobytes()
    largest, total = foldsmith.reduce(x, "max"), foldsmith.reduce(x, "sum", 1)
    assert largest.dtype == dtype and largest == 448
    assert total.dtype == np.float32 and total.tolist() == x.astype(np.float64).sum(1).tolist()


@each_type
def test_only_extremes_keep_the_type(dtype):
    x = matrix(dtype)
    extremes = ["min", "max", "absmax", "nanmin", "nanmax"]
    for op in ["sum", "mean", "prod", "l1", "sumsq", "logsumexp", "var", "std", "nanmean", *extremes]:
        expected = foldsmith.reduce(x.float(), op, 1).to(dtype if op in extremes else torch.float32)
        assert_same(foldsmith.reduce(x, op, 1), expected)
        assert_same(foldsmith.reduce(x, [op], 1)[0], expected)


def test_the_maximum_of_no_elements_is_the_lowest_value():
    for dtype, lowest in [(torch.float8_e4m3fn, -448), (torch.float8_e5m2, -math.inf)]:
        assert foldsmith.reduce(torch.empty(0, dtype=dtype), "max", dtype="f32").item() == lowest


@each_type
def test_out_is_rounded_once(dtype):
    x, out = matrix(torch.float32), torch.ones(5).to(dtype)
    foldsmith.reduce(x, "sum", 1, out=out, accumulate=True)
    assert_same(out, (foldsmith.reduce(x, "sum", 1) + 1).to(dtype))


@each_type
def test_layers_compute_in_f32(dtype):
    x = matrix(dtype)
    for layer in [foldsmith.softmax, foldsmith.log_softmax, foldsmith.rms_norm, foldsmith.layer_norm]:
        assert_same(layer(x), layer(x.float()))


@each_type
@pytest.mark.parametrize(
    "name", ["sum", "mean", "prod", "logsumexp", "var", "std", "softmax", "log_softmax", "amax", "amin", "vector_norm"]
)
def test_torch_functions_and_their_gradients_are_those_of_float32(dtype, name):
    def function(x):
        return ft.vector_norm(x, 1, 1) if name == "vector_norm" else getattr(ft, name)(x, 1)

    x = matrix(dtype).requires_grad_()
    wide = x.detach().float().requires_grad_()
    result, expected = function(x), function(wide)
    assert_same(result, expected.to(dtype) if name in ("amax", "amin") else expected)
    assert_same(function(x.detach()), result)
    assert function(x.detach().to("meta")).dtype == result.dtype
    result.backward(torch.ones_like(result))
    expected.backward(torch.ones_like(expected))
    assert torch.equal(x.grad.float(), wide.grad.to(dtype).float())


@each_type
def test_torch_max_gives_values_and_indices(dtype):
    x = matrix(dtype)
    (values, indices), expected = ft.max(x, 1), x.float().max(1)
    assert_same(values, expected.values.to(dtype))
    assert torch.equal(indices, expected.indices)


@pytest.mark.parametrize("block", [None, (1, 128), (128, 128)])
def test_the_example_quantises_as_plain_pytorch_does(block):
    example = runpy.run_path(str(EXAMPLE))
    x = torch.randn(256, 384, generator=torch.Generator().manual_seed(0)).bfloat16()
    x[128:] = 0
    codes, scales = example["per_block"](x, *block) if block else example["per_row"](x)
    height, width = block or (1, 384)
    tiles = x.float().view(256 // height, height, 384 // width, width)
    expected = tiles.abs().amax((1, 3), keepdim=True).clamp(min=1e-12) / 448
    assert_same(scales, expected.flatten() if block is None else expected[:, 0, :, 0])
    assert_same(codes, (tiles / expected).to(torch.float8_e4m3fn).view(256, 384))


def test_the_example_runs(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "128 x 128: [4, 8] scales" in capsys.readouterr().out
