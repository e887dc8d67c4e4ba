"""The functions that `map`, `after`, `write` and reducers may call."""

from foldsmith._native import Node as _Node
from foldsmith._traced import Expr as _Expr
from foldsmith._traced import Value as _Value
from foldsmith._traced import apply as _apply
from foldsmith._traced import clip

__all__ = [
    "ceil",
    "clip",
    "cos",
    "count",
    "erf",
    "exp",
    "expm1",
    "floor",
    "fma",
    "index",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "round",
    "rsqrt",
    "sin",
    "sqrt",
    "tanh",
    "where",
]


def where(condition: _Value, then: _Value, otherwise: _Value) -> _Expr:
    """`then` where the bool `condition` holds, else `otherwise`."""
    return _apply("where", condition, then, otherwise)


def minimum(a: _Value, b: _Value) -> _Expr:
    """The smaller of two. A NaN wins."""
    return _apply("minimum", a, b)


def maximum(a: _Value, b: _Value) -> _Expr:
    """The larger of two. A NaN wins."""
    return _apply("maximum", a, b)


def fma(a: _Value, b: _Value, addend: _Value) -> _Expr:
    """`a * b + addend`, rounded once."""
    return _apply("fma", a, b, addend)


def sqrt(x: _Value) -> _Expr:
    """The square root."""
    return _apply("sqrt", x)


def rsqrt(x: _Value) -> _Expr:
    """`1 / sqrt(x)`, rounded twice."""
    return _apply("rsqrt", x)


def exp(x: _Value) -> _Expr:
    """e to the power of x."""
    return _apply("exp", x)


def log(x: _Value) -> _Expr:
    """The natural logarithm."""
    return _apply("log", x)


def expm1(x: _Value) -> _Expr:
    """`exp(x) - 1`, which is accurate also where x is near 0."""
    return _apply("expm1", x)


def log1p(x: _Value) -> _Expr:
    """`log(1 + x)`, which is accurate also where x is near 0."""
    return _apply("log1p", x)


def sin(x: _Value) -> _Expr:
    """The sine of an angle in radians, however large."""
    return _apply("sin", x)


def cos(x: _Value) -> _Expr:
    """The cosine of an angle in radians, however large."""
    return _apply("cos", x)


def tanh(x: _Value) -> _Expr:
    """The hyperbolic tangent."""
    return _apply("tanh", x)


def erf(x: _Value) -> _Expr:
    """The error function."""
    return _apply("erf", x)


def round(x: _Value) -> _Expr:
    """The nearest whole number, ties to even."""
    return _apply("rint", x)


def floor(x: _Value) -> _Expr:
    """The largest whole number that is not above x."""
    return _apply("floor", x)


def ceil(x: _Value) -> _Expr:
    """The smallest whole number that is not below x."""
    return _apply("ceil", x)


def isnan(x: _Value) -> _Expr:
    """Whether x is NaN."""
    return _apply("isnan", x)


def isfinite(x: _Value) -> _Expr:
    """Whether x is neither infinite nor NaN."""
    return _apply("isfinite", x)


def isinf(x: _Value) -> _Expr:
    """Whether x is an infinity of either sign."""
    return _apply("isinf", x)


def count() -> _Expr:
    """The number of elements in a row. It is typed like an int that a call passes."""
    return _apply("count")


def index(axis: int | None = None) -> _Expr:
    """The element's row-major index among the reduced axes, or its index along `axis`, as an int64."""
    return _Expr(_Node.index(axis))
