"""Traces the function of a `fuse`, or those of a fused `reduce`, into the expressions of its outputs."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from foldsmith._native import Node, op_name
from foldsmith._reducer import Reducer, check_functions
from foldsmith._traced import Expr, apply, is_dot, node_of

HALF_TYPES = ("f16", "bf16")
NARROW_FLOAT_TYPES = (*HALF_TYPES, "f8e4m3fn", "f8e5m2")
FLOAT_TYPES = (*NARROW_FLOAT_TYPES, "f32", "f64")
EXTREME_OPS = ("min", "max", "absmax", "nanmin", "nanmax")
POSITION_OPS = ("argmin", "argmax")
OPS_WITH_TWO_RESULTS = ("mean_var", "mean_std")
OPS_WITHOUT_FLOAT_RESULTS = (*POSITION_OPS, "any", "all")


Outputs: TypeAlias = tuple[list[Node | list[Node]], bool | None, bool]
"""The outputs; whether they have a value for every element, or None to infer that; and whether they form a tuple."""


@dataclass(frozen=True)
class TracedFunction:
    """A function of the items that returns the outputs."""

    function: Callable[..., object]
    dtype: object = None

    def trace(self, nodes: list[Node], first_dtype: str | None, destinations: list[str | None]) -> Outputs:
        def cast(value: object, destination: str | None) -> Node:
            dtype = destination if self.dtype is None and destination in FLOAT_TYPES else self.dtype
            return node_of(value) if dtype is None else node_of(value).cast(dtype)

        def output(value: object, destination: str | None) -> Node | list[Node]:
            return [cast(word, destination) for word in value] if isinstance(value, list) else cast(value, destination)

        returned = self.function(*map(Expr, nodes))
        outputs = [output(value, _at(destinations, at)) for at, value in enumerate(_spread(returned))]
        return outputs, None, isinstance(returned, tuple)


@dataclass(frozen=True)
class TracedProduct:
    """A `matmul` with a function `after` it. Its items are the two factors, any bias, and then those of `after`."""

    after: Callable[..., object]
    has_bias: bool
    dtype: str | None
    # The type of the outputs that have neither a `dtype` nor a destination.
    usual_dtype: str | None

    def trace(self, nodes: list[Node], first_dtype: str | None, destinations: list[str | None]) -> Outputs:
        check_functions(after=self.after)

        def function(a: Expr, b: Expr, *items: Expr) -> object:
            product = apply("dot", a, b)
            return self.after(product + items[0], *items[1:]) if self.has_bias else self.after(product, *items)

        dtype = self.dtype or (None if destinations else self.usual_dtype)
        outputs, _, is_tuple = TracedFunction(function, dtype).trace(nodes, first_dtype, destinations)
        return outputs, False, is_tuple


@dataclass(frozen=True)
class Recipe:
    """The arguments of `reduce`, which spell one such function."""

    op: Any
    map: Callable[..., object] | None
    after: Callable[..., object] | None
    write: Callable[..., object] | None
    accumulate: bool
    dtype: str | None
    correction: float

    def __post_init__(self) -> None:
        check_functions(map=self.map, after=self.after, write=self.write)
        if not self._ops or not all(isinstance(op, (str, Reducer)) for op in self._ops):
            raise TypeError(f"op must be a str, a foldsmith.Reducer or a list of those; got {self.op!r}")

    @property
    def _has_op_list(self) -> bool:
        return isinstance(self.op, (list, tuple))

    @property
    def _ops(self) -> Any:
        return self.op if self._has_op_list else [self.op]

    @property
    def finds_positions(self) -> bool:
        return any(isinstance(op, str) and not is_dot(op) and op_name(op) in POSITION_OPS for op in self._ops)

    def trace(self, nodes: list[Node], first_dtype: str | None, destinations: list[str | None]) -> Outputs:
        function = TracedFunction(lambda *items: self._apply(list(items), first_dtype, destinations), self.dtype)
        # A sum is rounded to its destination's type only after the addition.
        outputs, _, is_tuple = function.trace(nodes, first_dtype, [] if self.accumulate else destinations)
        return outputs, self.write is not None, is_tuple

    def _apply(self, items: list[Expr], first_dtype: str | None, destinations: list[str | None]) -> object:
        traced = self._reduce(items, first_dtype, destinations)
        if self.after is not None:
            results = _spread(traced)
            traced = self.after(*results, *(items if _required_arguments(self.after) > len(results) else ()))
        if self.write is not None:
            traced = self.write(*items, *_spread(traced))
            if any(isinstance(output, list) for output in _spread(traced)):
                raise TypeError("write must return a value or a tuple of values, not a list")
        return traced

    def _reduce(self, items: list[Expr], first_dtype: str | None, destinations: list[str | None]) -> object:
        results: list[object] = []
        is_tuple = self._has_op_list
        for op, element in zip(self._ops, self._elements(items), strict=True):
            if isinstance(op, Reducer):
                result = op._over(element)
            elif is_dot(op):
                if not isinstance(element, tuple) or len(element) != 2:
                    raise TypeError("dot reduces two values; give two items, or a map that returns two")
                result = apply("dot", *element)
            elif isinstance(element, (tuple, list)):
                raise TypeError(f"{op} reduces one value, but map returns {len(element)}; give a list of as many ops")
            else:
                values = self._built_in(op_name(op), node_of(element), first_dtype, destinations[len(results) :])
                result = values if len(values) > 1 else values[0]
            results += _spread(result)
            is_tuple |= isinstance(result, tuple)
        return tuple(results) if is_tuple else results[0]

    def _elements(self, items: list[Expr]) -> list[object]:
        """What each op reduces."""
        if self.map is None:
            whole = tuple(items) if len(items) > 1 else items[0]
            elements: list[object] = [whole if isinstance(op, Reducer) or is_dot(op) else items[0] for op in self._ops]
            if self.after is None and self.write is None and not any(element is whole for element in elements):
                raise TypeError(f"there are {len(items)} items, but no map to combine them")
            return elements
        mapped = self.map(*items)
        if not self._has_op_list or not isinstance(mapped, tuple):
            return [mapped] * len(self._ops)
        if len(mapped) != len(self._ops):
            raise TypeError(f"map returns {len(mapped)} values for {len(self._ops)} ops; return one, or one for each")
        return list(mapped)

    def _built_in(
        self, name: str, element: Node, first_dtype: str | None, destinations: list[str | None]
    ) -> tuple[Expr, ...]:
        def results(destinations: list[str | None]) -> list[Node]:
            return element.reduce(name, self._result_dtype(name, first_dtype, destinations), self.correction)

        nodes = results(destinations)
        if name in OPS_WITH_TWO_RESULTS and _at(destinations, 0) is None and _at(destinations, 1) is not None:
            # The new array of means may be of halves, to which the variance must not be rounded.
            nodes[1] = results(destinations[1:2])[1]
        return tuple(map(Expr, nodes))

    def _result_dtype(self, name: str, first_dtype: str | None, destinations: list[str | None]) -> str | None:
        """A result that is returned as it is gets the type, and so the bits, of a plain reduction."""
        if self.after is not None or self.write is not None:
            return None
        if self.dtype is not None:
            return self.dtype
        if (named := _at(destinations, 0)) is not None:
            # A narrow float is rounded once, after the addition.
            is_rounded_later = named in NARROW_FLOAT_TYPES and self.accumulate
            if name in OPS_WITH_TWO_RESULTS:
                return "f64" if "f64" in destinations[:2] else None
            return None if is_rounded_later else named
        kept_types = NARROW_FLOAT_TYPES if name in EXTREME_OPS else HALF_TYPES
        keeps_type = self.map is None and first_dtype in kept_types and name not in OPS_WITHOUT_FLOAT_RESULTS
        return first_dtype if keeps_type else None


def _spread(traced: object) -> tuple[object, ...]:
    return traced if isinstance(traced, tuple) else (traced,)


def _at(destinations: list[str | None], position: int) -> str | None:
    return destinations[position] if position < len(destinations) else None


def _required_arguments(function: Callable[..., object]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some native functions have no signature.
        return 0
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return sum(parameter.kind in positional and parameter.default is parameter.empty for parameter in parameters)
