"""Traces a module's `forward` with symbols in place of tensors, to find out what it computes for any values.

Only the steps that an RMS norm can be written with are understood. Any other step ends the trace, as does any question
whose answer could differ between two calls that the trace stands for, such as the length of a leading dimension.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from foldsmith.torch._dtypes import FLOATS, HALVES


class Term(NamedTuple):
    """A constant factor times powers of `x`, `weight`, `1 + weight`, `mean(x * x)` and `mean(x * x) + eps`."""

    factor: float = 1
    x: float = 0
    weight: float = 0
    weight_plus_one: float = 0
    mean_square: float = 0
    mean_square_plus_eps: float = 0

    def times(self, other: Term) -> Term:
        return Term(self.factor * other.factor, *(a + b for a, b in zip(self[1:], other[1:], strict=True)))

    def to_the(self, power: float) -> Term:
        # The root of a square loses the sign, and a quotient that cancels on paper is NaN at zero.
        has_sign = self.x or self.weight or self.weight_plus_one
        _require(power >= 1 and power == int(power) if has_sign else power > 0 or not self.mean_square)
        return Term(math.pow(self.factor, power), *(each * power for each in self[1:]))

    def is_close(self, other: Term) -> bool:
        return self[1:] == other[1:] and math.isclose(self.factor, other.factor)


# By the number that each adds to its weight.
RMS_NORMS = {
    0.0: Term(x=1, weight=1, mean_square_plus_eps=-0.5),
    1.0: Term(x=1, weight_plus_one=1, mean_square_plus_eps=-0.5),
}


@dataclasses.dataclass
class Trace:
    """The call that is traced, and what the module was seen to depend on."""

    rank: int
    width: int
    eps: float
    input_type: torch.dtype
    weight_type: torch.dtype
    is_grad_enabled: bool
    autocast_device: str | None
    depends_on_rank: bool = False
    depends_on_device: bool = False
    # Kept here too, since the module might catch the exception and carry on.
    has_failed: bool = False

    def attempt(self, step: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            return step(*arguments, **keywords)
        except Exception:
            self.has_failed = True
            raise


class Symbol(Tensor):
    """Stands for a tensor. PyTorch hands every use of it to `__torch_function__`."""

    tracing: Trace
    term: Term
    element_type: torch.dtype
    # A statistic taken without `keepdim`, which would broadcast along the wrong dimensions.
    is_squeezed: bool

    @classmethod
    def __torch_function__(cls, func: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        trace = next(each for each in (*args, *kwargs.values()) if isinstance(each, Symbol)).tracing
        return trace.attempt(lambda: _STEPS[name.removeprefix("__").removesuffix("__")](*args, **kwargs))


def symbol(trace: Trace, term: Term, dtype: torch.dtype, is_squeezed: bool = False) -> Symbol:
    # A step under `no_grad`, or in an autograd function of the module's own, has another gradient.
    _require(torch.is_grad_enabled() == trace.is_grad_enabled)
    # Rounding to a half that the caller did not choose is more than a rounding error.
    _require(dtype in FLOATS and (dtype not in HALVES or dtype in (trace.input_type, trace.weight_type)))
    result = torch.empty(0, device="cpu").as_subclass(Symbol)
    assert isinstance(result, Symbol)
    result.tracing, result.term, result.element_type, result.is_squeezed = trace, term, dtype, is_squeezed
    return result


def _require(condition: object) -> None:
    if not condition:
        raise NotImplementedError("this is no step of a plain RMS norm")


def _with_term(x: Symbol, term: Term) -> Symbol:
    return symbol(x.tracing, term, x.element_type, x.is_squeezed)


def _outside_autocast(x: Symbol) -> Symbol:
    """Marks an operand that CUDA's autocast may widen, which would change the type of the result."""
    _require(not (x.tracing.autocast_device == "cuda" and x.element_type in HALVES))
    return x


def _multiply(a: Symbol | float, b: Symbol | float) -> Symbol:
    if not isinstance(a, Symbol):
        a, b = b, a
    assert isinstance(a, Symbol)
    if not isinstance(b, Symbol):
        _require(isinstance(b, (int, float)))
        return _with_term(a, a.term.times(Term(b)))
    _require(a.is_squeezed == b.is_squeezed)
    return symbol(a.tracing, a.term.times(b.term), torch.promote_types(a.element_type, b.element_type), a.is_squeezed)


def _divide(a: Symbol | float, b: Symbol | float) -> Symbol:
    return _multiply(a, _with_term(b, b.term.to_the(-1)) if isinstance(b, Symbol) else 1 / b)


def _divide_number_by(x: Symbol, number: float) -> Symbol:
    return _multiply(_power(x, -1), number)


def _power(x: Symbol, exponent: float) -> Symbol:
    _require(isinstance(exponent, (int, float)))
    return _with_term(_outside_autocast(x), x.term.to_the(exponent))


def _add(a: Symbol | float, b: Symbol | float) -> Symbol:
    """Adds 1 to the weight, or epsilon to the mean square."""
    x, number = (a, b) if isinstance(a, Symbol) else (b, a)
    assert isinstance(x, Symbol) and isinstance(number, (int, float))
    factor = x.term.factor
    if x.term == Term(weight=1) and number == 1:
        return _with_term(x, Term(weight_plus_one=1))
    _require(x.term == Term(factor, mean_square=1) and math.isclose(number, factor * x.tracing.eps))
    return _with_term(x, Term(factor, mean_square_plus_eps=1))


def _mean(x: Symbol, dim: Any = None, keepdim: bool = False, *, axis: Any = None, keepdims: bool = False) -> Symbol:
    _require(x.term == Term(x.term.factor, x=2))
    _require_last(x, axis if dim is None else dim)
    return symbol(x.tracing, Term(x.term.factor, mean_square=1), x.element_type, not (keepdim or keepdims))


def _sum(x: Symbol, *arguments: Any, **keywords: Any) -> Symbol:
    return _multiply(_mean(_outside_autocast(x), *arguments, **keywords), x.tracing.width)


def _norm(x: Symbol, p: object = 2, dim: Any = None, keepdim: bool = False, ord: object = 2, **unset: Any) -> Symbol:
    _require(p in (2, "fro") and ord in (2, None) and all(value is None for value in unset.values()))
    return _power(_sum(_power(x, 2), dim, keepdim), 0.5)


def _rms_norm(x: Symbol, normalized_shape: Sequence[int], weight: Symbol | None = None, eps: Any = None) -> Symbol:
    _require(tuple(normalized_shape) == (x.tracing.width,))
    normalised = _multiply(x, _power(_add(_mean(_power(x, 2), -1, True), eps), -0.5))
    return normalised if weight is None else _to(_multiply(normalised, weight), x)


def _unsqueeze(x: Symbol, dim: int) -> Symbol:
    _require(x.is_squeezed and dim == -1)
    return symbol(x.tracing, x.term, x.element_type)


def _index(x: Symbol, index: object) -> Symbol:
    _require(index == (..., None))
    return _unsqueeze(x, -1)


def _to(x: Symbol, *targets: object, **named_targets: object) -> Symbol:
    for target in (*targets, *named_targets.values()):
        if isinstance(target, torch.device):
            _require(x.tracing.depends_on_device and target.type == "cpu")
        else:
            dtype = target.element_type if isinstance(target, Symbol) else target
            assert isinstance(dtype, torch.dtype)
            x = symbol(x.tracing, x.term, dtype, x.is_squeezed)
    return x


def _device(x: Symbol) -> torch.device:
    x.tracing.depends_on_device = True
    return torch.device("cpu")


def _rank(x: Symbol) -> int:
    if not (x.term.x or x.term.mean_square or x.term.mean_square_plus_eps):
        return 1
    x.tracing.depends_on_rank = True
    return x.tracing.rank - x.is_squeezed


def _require_last(x: Symbol, dim: int | Sequence[int]) -> None:
    (only,) = dim if isinstance(dim, (tuple, list)) else [dim]
    _require(only == -1 or only == _rank(x) - 1)


def _size(x: Symbol, dim: int | None = None) -> object:
    if x.term in (Term(weight=1), Term(weight_plus_one=1)):
        shape = torch.Size([x.tracing.width])
        return shape if dim is None else shape[dim]
    _require(x.term.x)
    return _Shape(x) if dim is None else _Shape(x)[dim]


class _Shape:
    """The shape of a symbol, of which only the last length is known."""

    def __init__(self, x: Symbol) -> None:
        self._x = x

    def __len__(self) -> int:
        return _rank(self._x)

    def __getitem__(self, index: int | slice) -> object:
        trace = self._x.tracing
        if index == slice(-1, None):
            return torch.Size([trace.width])
        trace.attempt(_require_last, self._x, index)
        return trace.width

    def __eq__(self, other: object) -> bool:
        self._x.tracing.has_failed = True
        return False


# By the name of PyTorch's function, method, operator or property. A step raises if it cannot take the arguments.
_STEPS: dict[str, Callable[..., object]] = {
    "mul": _multiply,
    "rmul": _multiply,
    "multiply": _multiply,
    "div": _divide,
    "truediv": _divide,
    "divide": _divide,
    "true_divide": _divide,
    "rdiv": _divide_number_by,
    "rtruediv": _divide_number_by,
    "add": _add,
    "radd": _add,
    "pow": _power,
    "square": lambda x: _power(x, 2),
    "sqrt": lambda x: _with_term(x, x.term.to_the(0.5)),
    "rsqrt": lambda x: _power(x, -0.5),
    "reciprocal": lambda x: _power(x, -1),
    "mean": _mean,
    "sum": _sum,
    "norm": _norm,
    "linalg_norm": _norm,
    "linalg_vector_norm": _norm,
    "rms_norm": _rms_norm,
    "unsqueeze": _unsqueeze,
    "getitem": _index,
    "contiguous": lambda x: _with_term(x, x.term),
    "clone": lambda x: _with_term(x, x.term),
    "to": _to,
    "type_as": _to,
    "type": lambda x, dtype: _to(x, dtype),
    "float": lambda x: _to(x, torch.float32),
    "double": lambda x: _to(x, torch.float64),
    "half": lambda x: _to(x, torch.float16),
    "bfloat16": lambda x: _to(x, torch.bfloat16),
    "dtype": lambda x: x.element_type,
    "is_floating_point": lambda x: True,
    "device": _device,
    "is_cuda": lambda x: _device(x).type == "cuda",
    "ndim": _rank,
    "dim": _rank,
    "shape": _size,
    "size": _size,
}
