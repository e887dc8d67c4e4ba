import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import foldsmith

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
SOFTMAXES = ["softmax", "log_softmax"]
X, OTHER = torch.randn(2, 3, 4, 70, generator=torch.Generator().manual_seed(0))
WEIGHT, BIAS = OTHER[0, :2]


@pytest.mark.parametrize("name", SOFTMAXES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [-1, 1])
def test_softmax(name, dtype, axis):
    x = X.to(dtype)
    assert_close(getattr(foldsmith, name)(x, axis), getattr(torch, name)(x.double(), axis).to(dtype))


def test_numpy_and_all_axes():
    found = foldsmith.softmax(X.numpy(), None)
    assert type(found) is np.ndarray
    assert_close(torch.from_numpy(found), X.flatten().softmax(0).view_as(X))


@pytest.mark.parametrize("name", SOFTMAXES)
def test_scale_masks_and_lengths(name):
    ours, theirs, keep = getattr(foldsmith, name), getattr(torch, name), OTHER[0] > -1
    assert_close(ours(X, scale=0.25, mask=WEIGHT), theirs(X * 0.25 + WEIGHT, -1))
    assert_close(ours(X.where(keep, torch.nan), mask=keep), theirs(X.where(keep, -torch.inf), -1))
    for lengths in (9, torch.tensor([9, 70, 99, 33]), torch.tensor([[7], [8], [9]], dtype=torch.int32)):
        kept = keep & (torch.arange(70) < torch.as_tensor(lengths)[..., None])
        assert_close(ours(X, scale=2, mask=keep, lengths=lengths), theirs((2 * X).where(kept, -torch.inf), -1))


@pytest.mark.parametrize("name", SOFTMAXES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_padded_row_has_the_bits_of_the_row_alone(name, dtype):
    ours, x = getattr(foldsmith, name), torch.randn(5, 3, 1700, generator=torch.Generator().manual_seed(1)).to(dtype)
    starts, lengths = torch.tensor([[0], [1], [300], [513], [1699]]), torch.tensor([1, 700, 1700])
    found = ours(x, starts=starts, lengths=lengths)
    for row, start in enumerate(starts[:, 0].tolist()):
        for head, length in enumerate(lengths.tolist()):
            kept = torch.arange(1700).ge(start) & torch.arange(1700).lt(start + length)
            assert torch.equal(found[row, head, kept], ours(x[row, head, kept]))
            assert (found[row, head, ~kept] == (0 if name == "softmax" else -torch.inf)).all()
    assert torch.equal(ours(x, starts=600)[..., 600:], ours(x[..., 600:]))


@pytest.mark.parametrize(
    "scales", [torch.tensor([0.1, 2, -3, 0.7], dtype=torch.float64), np.float32([0.1, 2, -3, 0.7])]
)
def test_an_array_of_scales_gives_the_bits_of_each_number(scales):
    found = foldsmith.softmax(X, scale=scales[:, None])
    for row, scale in enumerate(scales.tolist()):
        assert torch.equal(found[:, row], foldsmith.softmax(X[:, row], scale=scale))
    assert torch.equal(foldsmith.softmax(X, scale=scales[:1]), foldsmith.softmax(X, scale=scales[0].item()))


def test_lengths_along_a_middle_axis():
    lengths = torch.arange(3 * 70).view(3, 70) % 4 + 1
    kept = torch.arange(4)[:, None] < lengths[:, None]
    assert_close(foldsmith.softmax(X, 1, lengths=lengths), X.where(kept, -torch.inf).softmax(1))


def test_lengths_from_a_sum_of_unsigned_integers():
    lengths = foldsmith.reduce(np.uint8([[1, 1, 0, 0], [1, 1, 1, 1]]), "sum", 1)
    assert lengths.dtype == np.uint64
    assert foldsmith.softmax(np.ones((2, 4)), lengths=lengths).tolist() == [[0.5, 0.5, 0, 0], [0.25] * 4]
    for huge in (2**64 - 1, np.uint64([2**64 - 1])):
        assert foldsmith.softmax(np.ones((1, 2)), lengths=huge).tolist() == [[0.5, 0.5]]


def test_a_row_with_nothing_left():
    x, lengths = torch.ones(2, 2), torch.tensor([0, 2])
    assert foldsmith.softmax(x, lengths=lengths).isnan().tolist() == [[True, True], [False, False]]
    assert foldsmith.softmax(x, lengths=lengths, zeros_if_masked=True).tolist() == [[0, 0], [0.5, 0.5]]
    assert foldsmith.log_softmax(x, lengths=0, zeros_if_masked=True).isneginf().all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_norms(dtype):
    x, weight, bias = (each.to(dtype) for each in (X, WEIGHT, BIAS))
    wide, wide_weight, wide_bias = (each.double() for each in (x, weight, bias))
    for found, expected in [
        (foldsmith.rms_norm(x), functional.rms_norm(wide, (70,), eps=1e-6)),
        (foldsmith.rms_norm(x, weight, 0.5, bias=bias), functional.rms_norm(wide, (70,), wide_weight, 0.5) + wide_bias),
        (foldsmith.layer_norm(x, axis=(1, 2)), functional.layer_norm(wide, (4, 70))),
        (foldsmith.layer_norm(x, bias=bias), functional.layer_norm(wide, (70,)) + wide_bias),
        (foldsmith.layer_norm(x, weight, bias, 0.5), functional.layer_norm(wide, (70,), wide_weight, wide_bias, 0.5)),
    ]:
        assert_close(found, expected.to(dtype))


def test_statistics():
    _, mean, rstd = foldsmith.layer_norm(X, return_stats=True)
    assert_close((mean, rstd), (X.mean(-1), (X.var(-1, correction=0) + 1e-5).rsqrt()))
    x = X.half()
    assert_close(foldsmith.rms_norm(x, eps=1, return_stats=True)[1], (x.float().square().mean(-1) + 1).rsqrt())


@pytest.mark.parametrize("norm", [foldsmith.rms_norm, foldsmith.layer_norm])
def test_the_rounded_sum_with_a_residual_is_normalised_in_place(norm):
    x, residual = X.bfloat16(), OTHER.bfloat16()
    total = x + residual
    found = norm(x, WEIGHT, residual=residual, out=(x, residual))
    assert found[0] is x and found[1] is residual
    assert_close(found, (norm(total, WEIGHT), total), rtol=0, atol=0)


def test_strided_and_empty_arrays():
    x = X.clone().permute(2, 0, 1)
    expected = foldsmith.softmax(x.contiguous())
    assert foldsmith.softmax(x, out=x) is x
    assert torch.equal(x, expected)
    assert foldsmith.rms_norm(torch.ones(0, 5)).shape == (0, 5)
    assert foldsmith.softmax(torch.ones(5, 0)).shape == (5, 0)


@pytest.mark.parametrize(
    ("name", "keywords", "error", "cause"),
    [
        ("softmax", {"x": X.int()}, TypeError, "floats"),
        ("softmax", {"axis": 3}, ValueError, "axis 3"),
        ("softmax", {"mask": X.int()}, TypeError, "mask must"),
        ("softmax", {"mask": X[None]}, ValueError, "mask has shape"),
        ("softmax", {"lengths": torch.ones(3, 4)}, TypeError, "integers"),
        ("softmax", {"lengths": torch.ones(3, dtype=torch.int32)}, ValueError, "lengths has shape.*rows"),
        ("softmax", {"out": X.double()}, TypeError, "out holds f64"),
        ("rms_norm", {"weight": torch.ones(4)}, ValueError, "weight has shape"),
        ("rms_norm", {"weight": torch.ones(70, requires_grad=True)}, ValueError, "requires grad.*foldsmith.torch"),
        ("softmax", {"scale": torch.ones((), requires_grad=True)}, ValueError, "requires grad"),
        ("softmax", {"scale": np.ones(71)}, ValueError, "scale has shape"),
        ("softmax", {"scale": "2"}, TypeError, "scale must be one number; got str"),
        ("softmax", {"starts": 0.5}, TypeError, "starts must be integers"),
        ("softmax", {"starts": 1, "axis": (1, 2)}, ValueError, "starts needs one reduced axis"),
        ("layer_norm", {"eps": WEIGHT}, TypeError, "eps must be one number; got Tensor"),
        ("layer_norm", {"residual": X, "out": OTHER}, TypeError, "2 array"),
    ],
)
def test_mistakes_are_named(name, keywords, error, cause):
    with pytest.raises(error, match=cause):
        getattr(foldsmith, name)(**{"x": X, **keywords})
