"""The values that traced functions compute with."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from foldsmith._native import Node

if TYPE_CHECKING:
    from foldsmith._reducer import Reducer

_UFUNC_SYNONYMS = {"fabs": "absolute", "true_divide": "divide"}
_LOGICAL_UFUNCS = {
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_xor": "bitwise_xor",
    "logical_not": "invert",
}


def node_of(value: object) -> Node:
    if isinstance(value, Expr):
        return value._node
    if (constant := Node.constant(value)) is not None:
        return constant
    if hasattr(value, "__dlpack__") or hasattr(value, "__array__"):
        raise TypeError(
            f"a traced function uses an array ({type(value).__name__}) that is not one of its arguments; "
            "pass it as an item, as in reduce((x, array), op, map=lambda x, array: ...)"
        )
    raise TypeError(f"a traced function works with foldsmith.Expr and numbers; got {type(value).__name__}")


def apply(function: str, *operands: object) -> Expr:
    if (node := Node.apply(function, [node_of(operand) for operand in operands])) is None:
        raise TypeError(f"foldsmith has no function {function} of {len(operands)} value(s); {_what_exists()}")
    return Expr(node)


def is_dot(op: object) -> bool:
    """It is the one built-in reducer of two values, and so is no op of a plain reduction."""
    return isinstance(op, str) and op.strip().lower() == "dot"


def _what_exists() -> str:
    from foldsmith import expr  # It imports this module.

    return (
        "a traced value has + - * / ** & | ^ ~ << >>, comparisons, abs(), .astype(), .at() and .reduce(), "
        "and foldsmith.expr has the functions " + ", ".join(expr.__all__)
    )


def _binary(function: str) -> Callable[[Expr, Value], Expr]:
    return lambda left, right: apply(function, left, right)


def _reflected(function: str) -> Callable[[Expr, Value], Expr]:
    return lambda right, left: apply(function, left, right)


class Expr:
    """Stands for an element, a scalar or a result while a function is traced. `foldsmith.expr` has its functions."""

    __module__ = "foldsmith"
    __slots__ = ("_node",)

    def __init__(self, _node: Node) -> None:
        self._node = _node

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __pow__, __rpow__ = _binary("power"), _reflected("power")
    __and__, __rand__ = _binary("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _binary("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    # These have no implementation, so their errors list what does.
    __floordiv__, __mod__ = _binary("floor_divide"), _binary("remainder")

    def __eq__(self, other: Value) -> Expr:  # type: ignore[override]
        return apply("equal", self, other)

    def __ne__(self, other: Value) -> Expr:  # type: ignore[override]
        return apply("not_equal", self, other)

    def __neg__(self) -> Expr:
        return apply("negative", self)

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return apply("absolute", self)

    def __invert__(self) -> Expr:
        return apply("invert", self)

    def astype(self, dtype: object) -> Expr:
        """A cast to a type, or to that of another Expr. A float becomes an integer towards zero, saturating."""
        return apply("cast_like", self, dtype) if isinstance(dtype, Expr) else Expr(self._node.cast(dtype))

    def at(self, position: Value) -> Expr:
        """This value at one position of each row: an integer for each row, which counts as `expr.index()` does.

        A position outside its row raises a ValueError. On CUDA arrays it gives NaN, cast to this value's type.
        """
        return apply("at", self, position)

    def max_and_sum_exp(self) -> tuple[Expr, Expr]:
        """The maximum of each row, and the sum of `exp(self - maximum)`, from one pass."""
        maximum, total = map(Expr, self._node.max_and_sum_exp())
        return maximum, total

    def reduce(self, op: str | Reducer, *others: Value, dtype: object = None, correction: float = 0) -> Any:
        """The reduction of this value along the axes of `foldsmith.fuse`. `mean_var` and `mean_std` give a pair.

        `dot` and a `Reducer` take several values as their element: this one and the `others`. For a built-in op, `dtype`
        names the result's type, and a variance divides by `n - correction`.
        """
        from foldsmith._reducer import Reducer  # It imports this module.

        if isinstance(op, Reducer):
            if dtype is not None or correction != 0:
                raise TypeError("dtype and correction are for built-in ops; cast what a Reducer returns with .astype()")
            return op._over((self, *others) if others else self)
        if not isinstance(op, str):
            raise TypeError(f"op must be a str or a foldsmith.Reducer; got {op!r}")
        if is_dot(op):
            if len(others) != 1 or correction != 0:
                raise TypeError('dot reduces two values, as in a.reduce("dot", b), and has no correction')
            dot = apply("dot", self, *others)
            return dot if dtype is None else dot.astype(dtype)
        if others:
            raise TypeError(f"{op} reduces one value; its axes are an argument of foldsmith.fuse")
        results = tuple(map(Expr, self._node.reduce(op, dtype, correction)))
        return results if len(results) > 1 else results[0]

    if not TYPE_CHECKING:  # A type checker would accept any attribute.

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(f"foldsmith.Expr has no attribute {name!r}; {_what_exists()}")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a traced value is not known yet, so it cannot decide if, and, or, not, min(), max() or a < b < c; "
            "use foldsmith.expr.where, minimum and maximum, and the operators & | ~"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "a traced value is not known yet, so it cannot be a Python number, as float(), int() and the math module "
            "need; use .astype() and the functions of foldsmith.expr"
        )

    __int__ = __index__ = __float__

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: object) -> Expr:
        name = ufunc.__name__
        if method != "__call__" or options:
            raise TypeError(f"on a traced value, numpy.{name} can only be called plainly, without keywords")
        # NumPy turns its scalars into arrays before it compares them.
        values = [each[()] if getattr(each, "shape", None) == () else each for each in operands]
        if name in _LOGICAL_UFUNCS:
            return apply(_LOGICAL_UFUNCS[name], *(Expr(node_of(value)).astype(bool) for value in values))
        return apply(_UFUNC_SYNONYMS.get(name, name), *values)

    def __array_function__(self, function: Any, types: object, operands: Any, options: Any) -> Expr:
        name = function.__name__
        if name not in ("where", "clip") or len(operands) != 3 or options:
            raise TypeError(
                f"this call of numpy.{name} cannot be traced; NumPy's where and clip can, with three positional "
                f"arguments; {_what_exists()}"
            )
        if name == "where":
            return apply("where", Expr(node_of(operands[0])).astype(bool), *operands[1:])
        return clip(*operands)

    def __repr__(self) -> str:
        return "<foldsmith.Expr>"


Value: TypeAlias = Expr | float


def clip(x: Value, low: Value | None, high: Value | None) -> Expr:
    """`minimum(maximum(x, low), high)`, without a bound that is None."""
    raised = Expr(node_of(x)) if low is None else apply("maximum", x, low)
    return raised if high is None else apply("minimum", raised, high)
