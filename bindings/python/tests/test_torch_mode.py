"""`reproducible` and `first_difference`."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from mode_calls import COMPUTED, everything, inputs, value_and_gradients
from torch.nn import functional

import foldsmith
import foldsmith.torch as ft


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 1e-4), (torch.bfloat16, 0.1)])
def test_the_table_has_pytorchs_values_and_gradients(dtype, tolerance):
    with ft.reproducible():
        found = {name: value_and_gradients(name, dtype) for name in COMPUTED}
    for name, results in found.items():
        for own, stock in zip(results, value_and_gradients(name, dtype), strict=True):
            allowed = tolerance * stock.abs().max().item()
            torch.testing.assert_close(own, stock, rtol=0, atol=allowed, msg=lambda text, name=name: f"{name}: {text}")


def test_the_table_and_the_exact_list_do_not_depend_on_the_instruction_set():
    program = "import json, foldsmith.torch, mode_calls; foldsmith.torch.reproducible().enable(); print(json.dumps(mode_calls.everything()))"
    variables = os.environ | {"ATEN_CPU_CAPABILITY": "default", "OMP_NUM_THREADS": "1"}
    other = json.loads(
        subprocess.check_output([sys.executable, "-c", program], env=variables, cwd=Path(__file__).parent)
    )
    with ft.reproducible():
        assert [name for name, bits in everything().items() if bits != other[name]] == []


def test_every_form_of_an_operator_and_every_thread_gets_foldsmiths_bits():
    x = torch.randn(7, 3000)
    sums, powers, stock = foldsmith.reduce(x, "sum", 1), foldsmith.fuse(foldsmith.expr.exp)(x), x.sum(1)
    assert not torch.equal(sums, stock)
    with ft.reproducible():
        found = [x.sum(1), torch.sum(x, 1, out=torch.empty(0))]
        thread = threading.Thread(target=lambda: found.append(x.sum(1)))
        thread.start()
        thread.join()
        with torch.inference_mode():
            found.append(x.sum(1))
        assert [torch.equal(each, sums) for each in found] == [True] * 4
        found = [
            x.exp(),
            x.clone().exp_(),
            torch.exp(x, out=torch.empty(3000, 7).T),
            x.T.exp().T,
            *torch._foreach_exp([x]),
        ]
        assert [torch.equal(each, powers) for each in found] == [True] * 5
        assert found[3].is_contiguous()
    assert torch.equal(x.sum(1), stock)


def test_types_and_mistakes_are_pytorchs():
    def results():
        small, half, one = (
            torch.tensor([1, 250], dtype=torch.uint8),
            torch.ones(2).half(),
            torch.tensor(3.0, dtype=torch.float64),
        )
        yield from (
            small + 10,
            small * 0.5,
            3 - small,
            small / small,
            small // 3,
            small**2,
            small.sum(),
            small.sum(dtype=torch.float32),
        )
        yield from (
            half * one,
            small * one,
            half + small,
            one + 1,
            torch.tensor(2) * 3,
            (small > 1) + 1,
            (small > 1) * True,
            small.sqrt(),
        )
        yield from (
            torch.arange(3),
            torch.arange(3.0),
            torch.empty(0, 3).exp(),
            small.clamp(2, 7),
            small.clamp(1.5),
            one.softmax(0),
        )

    with ft.reproducible():
        found = list(results())
        for mistake in [
            lambda: torch.arange(3).mul_(0.5),
            lambda: torch.ones(1).add_(torch.ones(3), alpha=2),
            lambda: torch.ones(2, 2) @ torch.ones(2, 2).double(),
        ]:
            with pytest.raises(RuntimeError):
                mistake()
    torch.testing.assert_close(found, list(results()))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_edges_at_which_programs_rely_on_pytorchs_results():
    def results():
        for dtype in (torch.float32, torch.float64):
            yield torch.tensor([2.0**n for n in range(-40, 40)], dtype=dtype).log2()
            yield torch.tensor([10.0**n for n in range(11)], dtype=dtype).log10()
            yield torch.arange(-40, 40, dtype=dtype).exp2()
        large, x = torch.full((2, 64), 40.0).half(), torch.tensor([1, torch.nan, torch.inf, -torch.inf, 0])
        yield torch.addmm(torch.zeros(2, 2).half(), large, large.T, beta=0, alpha=0.125)
        yield torch.sum(large * 1000, 0, out=torch.empty(64))
        yield from (*x.topk(4, largest=False), *x.topk(2), x.scatter_add(0, torch.tensor([], dtype=torch.int64), x))
        yield x[0].scatter_add(0, torch.tensor([0, 0]), torch.ones(2))
        yield functional.nll_loss(large.float(), torch.tensor([1, 2], dtype=torch.uint8))
        yield from torch.func.jvp(lambda x: (x.exp() * 3).sum(), (torch.zeros(4),), (torch.arange(4.0),))
        constant = torch.full((4,), 2.0)
        for function in (
            lambda x: torch.add(x, constant, alpha=2),
            lambda x: x @ constant,
            lambda x: x.addcdiv(constant, constant, value=2),
        ):
            yield from torch.func.jvp(function, (torch.ones(4),), (torch.arange(4.0),))
        yield torch.func.grad(lambda x: (x**2).mean())(torch.arange(4.0))

    with ft.reproducible():
        found = list(results())
        x, index = torch.ones(3, 4), torch.zeros(3, 4, dtype=torch.int64)
        for mistake in [
            lambda: functional.nll_loss(x, index[0, :1]),
            lambda: x.scatter_add(5, index, x),
            lambda: x.scatter_add(0, index, x[:1]),
            lambda: x.dot(x.T),
            lambda: torch.func.jvp(lambda x: functional.layer_norm(x, [4]), (x,), (x,)),
            lambda: x[None].bmm(x.T.expand(3, 4, 3)),
            lambda: x.double().addmm(x, torch.ones(4, 4)),
        ]:
            with pytest.raises((RuntimeError, ValueError, IndexError), match=r"^(?!.*INTERNAL)"):
                mistake()
        assert torch.autograd.gradgradcheck(
            lambda x: functional.layer_norm(x, [4]),
            [inputs(torch.float64)[0][:2, :4]],
            [x[:2].double().requires_grad_()],
        )
    torch.testing.assert_close(found, list(results()), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    "overwrite", [lambda y: y.mul_(2), lambda y: torch.exp(y, out=y), lambda y: torch._foreach_add_([y], 1)]
)
def test_autograd_notices_that_a_saved_tensor_was_overwritten(overwrite):
    with ft.reproducible():
        y = torch.ones(3, requires_grad=True).exp()
        with torch.no_grad():
            overwrite(y)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_other_operators_are_errors_unless_they_are_let_through():
    x, sparse = torch.ones(1, 2, 5), torch.eye(2).to_sparse()
    with ft.reproducible():
        for name, call in {
            "cumsum": lambda: x.cumsum(-1),
            "convolution": lambda: functional.conv1d(x, x),
            "randn": lambda: torch.randn(3),
            "bernoulli": lambda: functional.dropout(x),
            "atan": lambda: torch.arange(3).atan(),
            "div": lambda: x.div(3, rounding_mode="floor"),
            "scatter": lambda: torch.ops.aten.scatter(x, 0, x.long() - 1, 2, reduce="add"),
            "mm": lambda: sparse @ x[0],
        }.items():
            with pytest.raises(ft.NotReproducibleError, match=f"the bits of {name} may differ"):
                call()
        with pytest.raises(ft.NotReproducibleError, match="Attention calls it if it has dropout"):
            functional.scaled_dot_product_attention(x, x, x, dropout_p=0.1)
        assert x.long().cumsum(-1).max() == 5
    with ft.reproducible(allow=["Convolution*", "cumsum"]) as mode:
        leaf = x.clone().requires_grad_()
        functional.conv1d(leaf, x).cumsum(0).sum().backward()
    assert mode.report() == {"convolution": 1, "cumsum": 1, "convolution_backward": 1}
    assert torch.equal(leaf.grad, x)


def test_modes_nest_and_an_error_ends_them():
    outer = ft.reproducible().enable()
    with ft.reproducible(allow="randn"):
        torch.randn(1)
    with pytest.raises(ft.NotReproducibleError), outer:
        torch.randn(1)
    with pytest.raises(ft.NotReproducibleError):
        torch.randn(1)
    outer.disable()
    assert torch.randn(1).shape == (1,) and torch.backends.mha.get_fastpath_enabled()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_function_that_was_compiled_before_runs_eagerly():
    compiled, x = torch.compile(lambda x: x.exp(), backend=lambda graph, inputs: lambda x: [x]), torch.ones(2)
    assert compiled(x)[0] == 1
    with ft.reproducible():
        assert compiled(x)[0] > 2
    assert compiled(x)[0] == 1


class Leaky(torch.nn.Module):
    def forward(self, x):
        return x.tanh() * (1 + 2**-20 * len(x) * torch.get_num_threads())


def test_first_difference_names_the_operator_and_its_module():
    model, x = (
        torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Sequential(Leaky())),
        inputs(torch.float32)[0].abs().detach(),
    )
    threads = torch.get_num_threads()
    with ft.reproducible():
        by_batch = ft.first_difference(model, ft.Setting(), ft.Setting(batch=2), x)
        assert ft.first_difference(model[0], ft.Setting(threads=1), ft.Setting(threads=3, batch=1), x) is None
    by_threads = ft.first_difference(model, ft.Setting(threads=1), ft.Setting("cpu", threads=3), x)
    assert (by_batch.operator, by_batch.module, by_batch.compared) == ("mul", "1.0", 80)
    assert str(by_threads).startswith("mul in 1.0: 240 of 240 values differ")
    assert torch.get_num_threads() == threads
    assert ft.first_difference(lambda x: x[:, 0], ft.Setting(batch=1), ft.Setting(batch=2), x) is None


def test_kernels_run_on_pytorchs_threads():
    program = """
import pathlib, torch, foldsmith.torch as ft
torch.set_num_threads(2)
names = lambda: sorted((task / "comm").read_text() for task in pathlib.Path("/proc/self/task").iterdir())
x, before = torch.empty(1 << 23), names()
ft.sum(x)
assert len(names()) > len(before) and "foldsmith\\n" not in names(), names()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
