"""Runs a formula as one of PyTorch's elementwise operators, with its rules for types and layouts."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import torch
from torch import Tensor, get_num_threads

from foldsmith._fuse import fuse
from foldsmith._traced import Expr
from foldsmith.torch._dims import broadcast_shapes
from foldsmith.torch._dtypes import FLOATS, computing_type


class Pointwise:
    """Computes in float32, or for float64 in that, and rounds once. It gives NotImplemented if the result is no float.

    formula: a function of expressions, with the operator's own arguments.
    makes_floats: whether integers give floats too.
    """

    def __init__(self, formula: Callable[..., Any], *, makes_floats: bool = False) -> None:
        self._formula, self._makes_floats = formula, makes_floats

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        first = arguments[0]
        if self._is_usual(arguments):
            return _kernel(self._formula, first.dtype, tuple(keywords), get_num_threads())(
                *arguments, *keywords.values()
            )
        items, dtype = [*arguments, *keywords.values()], self._result_type(arguments)
        tensors = [item for item in items if isinstance(item, Tensor)]
        if dtype not in FLOATS or not tensors or any(isinstance(item, complex) for item in items):
            return NotImplemented
        if any(tensor.is_cuda for tensor in tensors):
            # PyTorch lets a number come as a tensor in CPU memory.
            items = [
                each.item() if isinstance(each, Tensor) and each.is_cpu and not each.ndim else each for each in items
            ]
        out, first = None, tensors[0]
        if not first.is_contiguous() and first.shape == broadcast_shapes(*(each.shape for each in tensors)):
            # Code may rely on getting the layout back, as for `view` after a second transpose.
            out = torch.empty_like(first, dtype=dtype)
        return _kernel(self._formula, dtype, tuple(keywords), get_num_threads())(*items, out=out)

    def in_place(self, *arguments: Any, **keywords: Any) -> Any:
        """Writes over the first argument, or gives NotImplemented if the call is not the usual kind."""
        first = arguments[0]
        if not self._is_usual(arguments) or any(
            each.shape != first.shape for each in arguments[1:] if isinstance(each, Tensor)
        ):
            return NotImplemented
        kernel = _kernel(self._formula, first.dtype, tuple(keywords), get_num_threads())
        return kernel(*arguments, *keywords.values(), out=first)

    @staticmethod
    def _is_usual(operands: tuple[Any, ...]) -> bool:
        """Whether contiguous floats meet only real numbers, and tensors of their type that have dimensions."""
        first = operands[0]
        if not (isinstance(first, Tensor) and first.dtype in FLOATS and first.is_contiguous()):
            return False
        for each in operands[1:]:
            if not (
                type(each) in (float, int)
                or (isinstance(each, Tensor) and each.dtype is first.dtype and each.ndim and first.ndim)
            ):
                return False
        return True

    def _result_type(self, operands: tuple[Any, ...]) -> torch.dtype | None:
        """Floats with dimensions decide, or else those without, or else Python's."""
        floats = [
            each for each in operands if isinstance(each, Tensor) and (each.is_floating_point() or each.is_complex())
        ]
        if any(each.dtype not in FLOATS for each in floats):
            return None
        if floats:
            return reduce(
                torch.promote_types, [each.dtype for each in floats if each.ndim] or [each.dtype for each in floats]
            )
        is_float = self._makes_floats or any(isinstance(each, float) for each in operands)
        return torch.get_default_dtype() if is_float else None


@cache
def _kernel(formula: Callable[..., Any], dtype: torch.dtype, names: tuple[str, ...], threads: int) -> Any:
    def traced(*items: Expr) -> Any:
        widened, count = [item.astype(computing_type(dtype)) for item in items], len(items) - len(names)
        return formula(*widened[:count], **dict(zip(names, widened[count:], strict=True)))

    return fuse(traced, (), dtype=dtype, threads=threads)
