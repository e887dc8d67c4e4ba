import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import foldsmith.torch
from foldsmith import reduce, rms_norm, segment_reduce

DTYPES = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()  # noqa: SIM905


@pytest.mark.parametrize("width", [0, 3, 20_000])
@pytest.mark.parametrize("dtype", [getattr(torch, name) for name in DTYPES], ids=DTYPES)
def test_every_type_comes_back_as_a_tensor(dtype, width):
    values = torch.randint(0, 100, (2, width), generator=torch.Generator().manual_seed(0))
    result = reduce(values.to(dtype), "max", 0)
    assert type(result) is torch.Tensor
    torch.testing.assert_close(result, values.amax(0).to(dtype), rtol=0, atol=0)


def test_a_total_is_a_tensor_without_axes():
    mean, var = reduce(torch.tensor([1.0, 3.0]), "mean_var")
    torch.testing.assert_close((mean, var), (torch.tensor(2.0), torch.tensor(1.0)))
    assert reduce(mean, "sumsq").item() == 4


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.permute(2, 0, 3, 1),
        lambda x: x[1:, ::2, 3:, 1::3],
        lambda x: x[:, :1].expand(-1, 9, -1, -1),
        lambda x: x.contiguous(memory_format=torch.channels_last),
    ],
)
def test_views_give_the_bits_of_numpy_arrays(view):
    x = view(torch.randn(4, 6, 30, 50, generator=torch.Generator().manual_seed(0)))
    for axis in (None, 1, (0, 2, 3)):
        assert reduce(x, "sum", axis).numpy().tobytes() == reduce(x.numpy().copy(), "sum", axis).tobytes()


def test_input_is_not_copied():
    # Only the tensor's own memory can overlap `out`.
    x = torch.ones(4, 6, dtype=torch.bfloat16)
    with pytest.raises(ValueError, match="overlap"):
        reduce(x.T, "sum", 1, out=x[0])


def test_gradients_are_not_dropped_silently():
    weight = torch.nn.Parameter(torch.ones(3))
    with pytest.raises(ValueError, match="requires grad"):
        reduce(weight, "sum")
    with pytest.raises(ValueError, match="requires grad"):
        reduce(torch.ones(2, 3), "sum", 0, out=weight)
    with torch.no_grad():
        assert reduce(weight, "sum").item() == 3
    with torch.inference_mode():
        assert reduce(weight, "sum", out=torch.zeros(())).item() == 3


def test_autograd_notices_an_overwritten_tensor():
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    reduce(torch.ones(2, 3), "sum", 0, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("width", [3, 20_000])
def test_results_ignore_the_default_device(width):
    x = torch.ones(2, width)
    with torch.device("meta"):
        result = reduce(x, "sum", 0)
    assert result.tolist() == [2] * width


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: torch.tensor([1j]).conj().imag, ValueError, "resolve_neg"),
        (lambda: torch.tensor([1j]).conj(), TypeError, "complex64"),
        (lambda: torch.zeros(3, dtype=torch.float8_e4m3fnuz), TypeError, "float8_e4m3fnuz"),
        (lambda: torch.empty(3, dtype=torch.int4), TypeError, "torch.int4"),
        (lambda: torch.empty(3, dtype=torch.uint1), TypeError, "torch.uint1"),
        (lambda: torch.ones(3, device="meta"), ValueError, "device meta"),
        (lambda: torch.ones(3).to_sparse(), TypeError, "to_dense"),
        (lambda: FakeTensorMode().from_tensor(torch.ones(3)), TypeError, "FakeTensor"),
    ],
)
def test_tensors_that_memory_does_not_describe(make, error, cause):
    tensor = make()
    with pytest.raises(error, match=cause):
        reduce(tensor, "sum")


def with_a_tangent(function, x):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(x, x))


OBSERVERS = {
    # Recent versions keep the tracer under this name only.
    "jit.trace": lambda function, x: torch.jit._trace.trace(function, x),
    "make_fx": lambda function, x: make_fx(function)(x),
    "make_fx before dispatch": lambda function, x: make_fx(function, pre_dispatch=True)(x),
    "make_fx of fake tensors": lambda function, x: make_fx(function, tracing_mode="fake")(x),
    "forward mode": with_a_tangent,
    "jvp": lambda function, x: torch.func.jvp(function, (x,), (x,)),
}
IGNORE_TORCHSCRIPT_DEPRECATION = pytest.mark.filterwarnings("ignore:`torch.jit.*` is deprecated")


@IGNORE_TORCHSCRIPT_DEPRECATION
@pytest.mark.parametrize("observer", OBSERVERS)
def test_a_result_is_never_taken_for_a_constant(observer):
    for function in (lambda x: reduce(x, "sum"), lambda x: rms_norm(x), lambda x: segment_reduce(x, [0, 3], "sum")):
        with pytest.raises(ValueError, match=r"foldsmith\.torch"):
            OBSERVERS[observer](function, torch.ones(3))


@IGNORE_TORCHSCRIPT_DEPRECATION
@pytest.mark.parametrize("observer", [name for name in OBSERVERS if name not in ("forward mode", "jvp")])
def test_the_operators_that_the_error_points_to_are_traced(observer):
    traced = OBSERVERS[observer](lambda x: foldsmith.torch.sum(x), torch.ones(3))
    assert traced(torch.full((3,), 2.0)).item() == 6


def test_modes_that_lose_nothing_are_allowed():
    x = torch.ones(3)
    for mode in (forward_ad.dual_level(), FlopCounterMode(display=False)):
        with mode:
            assert reduce(x, "sum").item() == 3


@pytest.mark.parametrize("call", [lambda x: reduce(x, "sum", 1), rms_norm])
def test_a_result_can_be_resized(call):
    result = call(torch.ones(4, 3))
    first = result.flatten()[0].item()
    assert result.resize_(10**6)[0].item() == first
    assert not result.zero_().any()


def test_vmap_is_refused():
    with pytest.raises(ValueError, match="memory"):
        torch.vmap(lambda row: reduce(row, "sum"))(torch.ones(2, 3))


def test_a_freed_storage_is_refused():
    # Sharded training frees a parameter's storage between uses.
    x = torch.ones(100)
    tail = x[50:]
    x.untyped_storage().resize_(0)
    for tensor in (x, tail):
        with pytest.raises(ValueError, match="memory"):
            reduce(tensor, "sum")


def test_results_outlive_everything_else():
    results = [reduce(torch.full((2, 8), float(index)), "sum", 0).numpy() for index in range(100)]
    assert np.array_equal(results, np.arange(100).repeat(8).reshape(100, 8) * 2)
