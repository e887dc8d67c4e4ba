"""Sparse matrices in compressed rows, and their products with vectors."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Callable
from typing import Any, Literal

from foldsmith._libraries import Library, NumPy, Torch, library_of
from foldsmith._native import describe, multiply
from foldsmith._segments import Segments
from foldsmith._source import Explanation, Export
from foldsmith._sparse import ValueOrder, check_is_sparse_matrix, csr_arrays, is_stored_by_rows

TYPES = ("float32", "float64", "complex64", "complex128")
# NumPy takes microseconds to print a dtype.
_TYPE_NAMES: dict[object, str] = {}


class Csr:
    """A checked and analysed sparse matrix of SciPy, PyTorch or CuPy, for products from any threads and streams.

    It keeps its own copy, in compressed rows, so later changes to the matrix do not reach it. See `with_values`.
    """

    __module__ = "foldsmith"
    __slots__ = (
        "_device",
        "_dtype",
        "_entries",
        "_guards",
        "_is_complex",
        "_order",
        "_segments",
        "_shape",
        "_type",
        "_values",
    )

    def __init__(self, matrix: Any) -> None:
        check_is_sparse_matrix(matrix)
        offsets, indices, values = csr_arrays(matrix)
        self._shape = int(matrix.shape[0]), int(matrix.shape[1])
        if len(offsets) != self._shape[0] + 1:
            raise ValueError(f"the matrix has {self._shape[0]} rows, but {len(offsets)} offsets")
        self._entries = len(indices)
        self._order = None if is_stored_by_rows(matrix) else ValueOrder(matrix)
        self._keep_copy(self._read_values(values, self._entries))
        self._segments = Segments(offsets, indices=indices, sources=self._shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def dtype(self) -> Any:
        """That of the values, in their library."""
        return self._dtype

    def __repr__(self) -> str:
        return f"<foldsmith.Csr: {self._shape[0]} x {self._shape[1]}, {self._entries} entries of {self._type}>"

    def explain(self) -> str:
        """The blocks that the rows are cut into."""
        return self._segments.explain()

    def with_values(self, values: Any) -> Csr:
        """A matrix of this one's structure, with a copy of `values`.

        They are in the order in which the matrix that was given to `Csr` then stored its own, whatever its format.
        """
        other = copy.copy(self)
        if self._order is None:
            reals = other._read_values(values, self._entries)
        else:
            shape = self._order.stored_shape
            vector = values.reshape(-1) if getattr(values, "shape", None) == shape else values
            reals, other._segments = self._order.apply(other._read_values(vector, math.prod(shape)), self._segments)
            other._entries = len(reals)
        other._keep_copy(reals)
        return other

    def matvec(
        self,
        x: Any,
        y: Any = None,
        *,
        alpha: complex = 1,
        beta: complex = 0,
        op: Literal["n", "t", "h"] = "n",
        threads: int | None = None,
        target: str | None = None,
    ) -> Any:
        """Return `alpha * op(A) @ x + beta * y`, in `y` if that is given. With beta 0, `y` is not read.

        x, y: vectors of the matrix's type, on its device.
        op: "n" for A, "t" for its transpose, "h" for its conjugate transpose. The first of those builds an index.
        threads, target: as for `reduce`.
        """
        if op != "n" and (op := _op_named(op)) != "n":
            columns, rows = self._shape
        else:
            rows, columns = self._shape
        library = _check_vector(x, "x", columns, self._type)
        scalars = self._scalars(alpha, beta)
        if y is None:
            if beta != 0:
                raise ValueError("beta is not 0, so y is needed")
            written = result = None
        else:
            y_library = _check_vector(y, "y", rows, self._type)
            written = y_library.contiguous(y)
            result = y_library.as_pairs(written) if self._is_complex else written
        x = library.as_pairs(library.contiguous(x)) if self._is_complex else library.contiguous(x)

        if self._device is not None:
            self._guard_values(library, self._device)
        segments = self._segments if op == "n" else self._segments._transposed()
        pattern = segments._rows(library, self._device)
        result = multiply(pattern, self._values, x, result, scalars, op == "h", threads, target)
        if isinstance(result, (Explanation, Export)):
            return result
        if y is None:
            return library.as_complex(result) if self._is_complex else result
        if written is not y:
            y[...] = written
        return y

    def _read_values(self, values: Any, count: int) -> Any:
        """Takes over their type, and returns them as contiguous reals."""
        library = _check_vector(values, "values", count, None)
        self._dtype, self._type = values.dtype, _type_name(values.dtype)
        if self._type not in TYPES:
            raise TypeError(f"the matrix holds {self._type}; convert it to one of {', '.join(TYPES)}")
        self._is_complex = self._type.startswith("complex")
        values = library.contiguous(values)
        return library.as_pairs(values) if self._is_complex else values

    def _keep_copy(self, reals: Any) -> None:
        # SciPy and CuPy sort and compact a matrix's arrays in place, even in calls that only seem to read them.
        self._device = describe(reals)[2]
        self._values = library_of(reals).owned_copy(reals)
        self._guards: dict[Library, Callable[[], None]] = {}

    def _guard_values(self, library: Library, device: int) -> None:
        """Makes it safe to drop this matrix while the current stream of `library` still has to read its values."""
        guard = self._guards.get(library) or self._guards.setdefault(library, library.guard([self._values], device))
        guard()

    def _scalars(self, alpha: Any, beta: Any) -> list[float]:
        if type(alpha) is type(beta) is int and alpha == 1 and beta == 0:
            return []
        a, b = _number(alpha, "alpha"), _number(beta, "beta")
        if self._is_complex:
            return [a.real, a.imag, b.real, b.imag]
        if a.imag or b.imag:
            raise TypeError(f"alpha and beta must be real, as the matrix holds {self._type}")
        return [a.real, b.real]


def _check_vector(vector: Any, name: str, length: int, type_name: str | None) -> NumPy | Torch:
    library = library_of(vector)
    if not isinstance(library, (NumPy, Torch)):
        raise TypeError(f"{name} must be an array of NumPy, PyTorch or CuPy; got {type(vector).__name__}")
    if vector.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},); got {tuple(vector.shape)}")
    if type_name is not None and _type_name(vector.dtype) != type_name:
        raise TypeError(f"{name} holds {_type_name(vector.dtype)}, but the matrix {type_name}; convert one of them")
    return library


def _type_name(dtype: object) -> str:
    return _TYPE_NAMES.get(dtype) or _TYPE_NAMES.setdefault(dtype, str(dtype).removeprefix("torch."))


def _op_named(op: object) -> Any:
    if not isinstance(op, str) or (name := op.strip().lower()) not in ("n", "t", "h"):
        raise ValueError(f'op must be "n", "t" or "h"; got {op!r}')
    return name


def _number(value: Any, name: str) -> complex:
    # A tensor on a GPU would have to be waited for.
    if not isinstance(value, (float, int, numbers.Complex)):
        raise TypeError(f"{name} must be a number; got {type(value).__name__}")
    return complex(value)
