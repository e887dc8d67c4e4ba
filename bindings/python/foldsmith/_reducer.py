"""Reducers of the user's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from foldsmith._native import Node
from foldsmith._traced import Expr, node_of


class Reducer:
    """A reducer for `reduce`. Its functions are traced, and get states of the form of `init`.

    init: the state of no elements: a number, or a tuple or list of states. A NumPy scalar also fixes the type;
        a plain int has 64 bits.
    join: combines two states. It is associative and commutative up to rounding, and joining `init` changes no bit.
    finish: turns the last state into results. A tuple gives several arrays, and a list one with a further axis.
    step: takes a state and an element, and returns the next state. Without it, an element is a state.
    exact: promises that no order of the elements changes a bit, which allows faster loops.
    """

    __module__ = "foldsmith"
    __slots__ = ("_exact", "_finish", "_init", "_join", "_step")

    def __init__(
        self,
        init: object,
        join: Callable[[Any, Any], object],
        finish: Callable[[Any], object] | None = None,
        *,
        step: Callable[[Any, Any], object] | None = None,
        exact: bool = False,
    ) -> None:
        if not callable(join):
            raise TypeError(f"join must be a function of two states; got {type(join).__name__}")
        check_functions(finish=finish, step=step)
        self._init, self._join, self._finish, self._step, self._exact = init, join, finish, step, exact

    def _over(self, element: object) -> object:
        def transition(function: Callable[[Any, Any], object], other: object) -> Callable[..., list[Node]]:
            return lambda a, b: _nodes(function(_shaped(self._init, iter(a)), _shaped(other, iter(b))))

        init = [_initial_node(word) for word in _leaves(self._init)]
        step = None if self._step is None else transition(self._step, element)
        words = Node.fold(init, transition(self._join, self._init), step, bool(self._exact), _nodes(element))
        state = _shaped(self._init, iter(words))
        return state if self._finish is None else self._finish(state)


def check_functions(**functions: Callable[..., object] | None) -> None:
    for name, function in functions.items():
        if function is not None and not callable(function):
            raise TypeError(f"{name} must be a function or None; got {type(function).__name__}")


def _initial_node(word: Any) -> Node:
    return node_of(word).cast(word.dtype) if hasattr(word, "dtype") else node_of(word)


def _leaves(state: object) -> list[object]:
    return [leaf for part in state for leaf in _leaves(part)] if isinstance(state, (tuple, list)) else [state]


def _nodes(state: object) -> list[Node]:
    return [node_of(leaf) for leaf in _leaves(state)]


def _shaped(form: object, nodes: Iterator[Node]) -> object:
    """The next nodes, nested as `form` is."""
    if not isinstance(form, (tuple, list)):
        return Expr(next(nodes))
    parts = [_shaped(part, nodes) for part in form]
    return parts if isinstance(form, list) else tuple(parts)
