"""The functions that `map`, `after`, `write` and reducers may call."""

from foldsmith._native import Node
from foldsmith._traced import Expr, Value, apply, clip

__all__ = [
    "ceil",
    "clip",
    "erf",
    "exp",
    "floor",
    "fma",
    "index",
    "isnan",
    "log",
    "maximum",
    "minimum",
    "round",
    "rsqrt",
    "sqrt",
    "tanh",
    "where",
]


def where(condition: Value, then: Value, otherwise: Value) -> Expr:
    """`then` where the bool `condition` holds, else `otherwise`."""
    return apply("where", condition, then, otherwise)


def minimum(a: Value, b: Value) -> Expr:
    """The smaller of two. A NaN wins."""
    return apply("minimum", a, b)


def maximum(a: Value, b: Value) -> Expr:
    """The larger of two. A NaN wins."""
    return apply("maximum", a, b)


def fma(a: Value, b: Value, addend: Value) -> Expr:
    """`a * b + addend`, rounded once."""
    return apply("fma", a, b, addend)


def sqrt(x: Value) -> Expr:
    """The square root."""
    return apply("sqrt", x)


def rsqrt(x: Value) -> Expr:
    """`1 / sqrt(x)`, rounded twice."""
    return apply("rsqrt", x)


def exp(x: Value) -> Expr:
    """e to the power of x."""
    return apply("exp", x)


def log(x: Value) -> Expr:
    """The natural logarithm."""
    return apply("log", x)


def tanh(x: Value) -> Expr:
    """The hyperbolic tangent."""
    return apply("tanh", x)


def erf(x: Value) -> Expr:
    """The error function."""
    return apply("erf", x)


def round(x: Value) -> Expr:
    """The nearest whole number, ties to even."""
    return apply("rint", x)


def floor(x: Value) -> Expr:
    """The largest whole number that is not above x."""
    return apply("floor", x)


def ceil(x: Value) -> Expr:
    """The smallest whole number that is not below x."""
    return apply("ceil", x)


def isnan(x: Value) -> Expr:
    """Whether x is NaN."""
    return apply("isnan", x)


def index(axis: int | None = None) -> Expr:
    """The element's row-major index among the reduced axes, or its index along `axis`, as an int64."""
    return Expr(Node.index(axis))
