"""The gradient of a product, in steps that autograd can record: for each element, the product of the others.

Dividing the whole product by the element fails if the element is zero or not finite, and if the whole product is out of
range. So such elements are counted instead, and the rest are multiplied as mantissas, with their exponents kept apart.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor

from foldsmith import _native, expr
from foldsmith._reducer import Reducer
from foldsmith.torch import _operators
from foldsmith.torch._dims import Dims, reduced_shape
from foldsmith.torch._dispatch import Function, define
from foldsmith.torch._scaling import exponent_of, times_power_of_two

# A running product of mantissas is scaled up by this many bits whenever it has lost as many.
_RESCALE_BITS = 40


def prod_gradient(grad: Tensor, x: Tensor, dims: Dims) -> Tensor:
    x = x.to(grad.dtype)
    is_zero, is_infinite, is_nan = x == 0, x.isinf(), x.isnan()
    mantissas, exponents = _split(x.nan_to_num(1, 1, -1).masked_fill(is_zero, 1))
    product, product_exponent = _product_of_mantissas(mantissas, dims)
    grad_mantissa, grad_exponent = _split(grad)

    other_zeros, zeros = _sum_of_others(is_zero.long(), dims), x.masked_fill(~is_zero, 0)
    # This is 0, but the second derivative runs through it.
    lone_other_zero = _sum_of_others(zeros, dims) * (other_zeros == 1)
    special = lone_other_zero.masked_fill(other_zeros == 0, 1)
    for is_kind, value in ((is_infinite, math.inf), (is_nan, math.nan)):
        special = special * torch.ones_like(x).masked_fill(_sum_of_others(is_kind.long(), dims) > 0, value)

    exponent = _sum_of_others(exponents, dims) + (product_exponent + grad_exponent)
    return times_power_of_two(grad_mantissa * (product / mantissas) * special, exponent)


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    exponent = exponent_of(x).long()
    return times_power_of_two(x, -exponent), exponent


def _sum_of_others(x: Tensor, dims: Dims) -> Tensor:
    return _operators.sum(x, dims, True, x.dtype) - x


def _product_of_mantissas(mantissas: Tensor, dims: Dims) -> tuple[Tensor, Tensor]:
    """The product as a float and an exponent, since that of a long row would underflow."""
    constants = mantissas.detach()
    product, exponent = _mantissa_prod(constants, dims)
    # This factor is 1, and gives the product its derivatives.
    return product * _operators.prod(mantissas / constants, dims, True, product.dtype), exponent


def _join(a: Any, b: Any) -> Any:
    product, exponent = a[0] * b[0], a[1] + b[1]
    is_small = abs(product) < 2.0**-_RESCALE_BITS
    rescaled = product * 2.0**_RESCALE_BITS
    return expr.where(is_small, rescaled, product), expr.where(is_small, exponent - _RESCALE_BITS, exponent)


@functools.lru_cache(maxsize=256)
def _compile(dims: Dims, threads: int) -> Function:
    reducer = Reducer((1.0, 0), _join, step=lambda state, x: _join(state, (x, 0)))
    return _native.compile(reducer, dims, keepdims=True, threads=threads)


def _kernel(mantissas: Tensor, dims: Dims) -> Any:
    return _compile(tuple(dims), torch.get_num_threads())(mantissas)


def _fake(mantissas: Tensor, dims: Dims) -> tuple[Tensor, Tensor]:
    shape = reduced_shape(mantissas.shape, dims, True)
    return mantissas.new_empty(shape), mantissas.new_empty(shape, dtype=torch.int64)


_mantissa_prod = define("_mantissa_prod", "(Tensor mantissas, int[] dims) -> (Tensor, Tensor)", _kernel, _fake)
