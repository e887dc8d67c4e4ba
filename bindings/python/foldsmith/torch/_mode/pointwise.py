"""Runs a formula as one of PyTorch's elementwise operators, with its rules for types and layouts."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from foldsmith._fuse import fuse
from foldsmith._traced import Expr
from foldsmith.torch._dtypes import FLOATS, computing_type


class Pointwise:
    """Computes in float32, or for float64 in that, and rounds once. It gives NotImplemented if the result is no float.

    formula: a function of expressions, with the operator's own arguments.
    makes_floats: whether integers give floats too.
    """

    def __init__(self, formula: Callable[..., Any], *, makes_floats: bool = False) -> None:
        self._formula, self._makes_floats = formula, makes_floats

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        items = [*arguments, *keywords.values()]
        dtype = self._result_type(arguments)
        if dtype not in FLOATS or any(isinstance(item, complex) for item in items):
            return NotImplemented
        tensors = [item for item in items if isinstance(item, Tensor)]
        if not tensors:
            return NotImplemented
        if any(tensor.is_cuda for tensor in tensors):
            # PyTorch lets a number come as a tensor in CPU memory.
            items = [
                item.item() if isinstance(item, Tensor) and item.is_cpu and not item.ndim else item for item in items
            ]
        out = None
        if not tensors[0].is_contiguous() and tensors[0].shape == torch.broadcast_shapes(
            *(each.shape for each in tensors)
        ):
            # Code may rely on getting the layout back, as for `view` after a second transpose.
            out = torch.empty_like(tensors[0], dtype=dtype)
        return _kernel(self._formula, dtype, tuple(keywords), torch.get_num_threads())(*items, out=out)

    def _result_type(self, operands: tuple[Any, ...]) -> torch.dtype | None:
        """Floats with dimensions decide, or else those without, or else Python's."""
        found: list[torch.dtype | None] = [None, None]
        for operand in operands:
            if isinstance(operand, Tensor) and (operand.is_floating_point() or operand.is_complex()):
                if operand.dtype not in FLOATS:
                    return None
                known = found[not operand.ndim]
                found[not operand.ndim] = (
                    operand.dtype if known in (None, operand.dtype) else _promoted(known, operand.dtype)
                )
        if dtype := found[0] or found[1]:
            return dtype
        is_float = self._makes_floats or any(isinstance(operand, float) for operand in operands)
        return torch.get_default_dtype() if is_float else None


_promoted: Callable[..., torch.dtype] = cache(torch.promote_types)


@cache
def _kernel(formula: Callable[..., Any], dtype: torch.dtype, names: tuple[str, ...], threads: int) -> Any:
    def traced(*items: Expr) -> Any:
        widened, count = [item.astype(computing_type(dtype)) for item in items], len(items) - len(names)
        return formula(*widened[:count], **dict(zip(names, widened[count:], strict=True)))

    return fuse(traced, (), dtype=dtype, threads=threads)
