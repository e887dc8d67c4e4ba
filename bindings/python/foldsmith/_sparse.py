"""The sparse formats of SciPy, CuPy and PyTorch: their conversion to compressed rows, and their values' order."""

from __future__ import annotations

import copy
import math
import sys
from typing import Any, NamedTuple

from foldsmith._libraries import CuPy, Torch, library_of
from foldsmith._segment_reduce import segment_reduce
from foldsmith._segments import Segments


def check_is_sparse_matrix(matrix: Any) -> None:
    if _is_tensor(matrix) and matrix.layout != sys.modules["torch"].strided:
        if matrix.ndim != 2 or matrix.dense_dim() != 0:
            raise ValueError(f"the matrix must have two axes, both sparse; got shape {tuple(matrix.shape)}")
        return
    modules = (sys.modules.get(name) for name in ("scipy.sparse", "cupyx.scipy.sparse"))
    if not any(module is not None and module.issparse(matrix) for module in modules):
        kind = f"a dense {type(matrix).__name__}" if hasattr(matrix, "__dlpack__") else type(matrix).__name__
        raise TypeError(f"expected a sparse matrix of SciPy, PyTorch or CuPy; got {kind}")
    if len(matrix.shape) != 2:
        raise ValueError(f"the matrix must have two axes; got shape {matrix.shape}")


def csr_arrays(matrix: Any) -> tuple[Any, Any, Any]:
    """The offsets, the indices and the values. They may be the matrix's own arrays."""
    if not _is_tensor(matrix):
        matrix = matrix.tocsr()
        return matrix.indptr, matrix.indices, matrix.data
    matrix = (matrix.to_sparse_coo() if _format(matrix) in ("bsr", "bsc") else matrix).to_sparse_csr()
    return matrix.crow_indices(), matrix.col_indices(), matrix.values()


def is_stored_by_rows(matrix: Any) -> bool:
    """Whether `csr_arrays` leaves the values in their order."""
    return _format(matrix) in ("csr", "lil")


class ValueOrder:
    """Brings values from the order in which a matrix stores them now into that of its `csr_arrays`."""

    def __init__(self, matrix: Any) -> None:
        # Finding the order may take a sort, and most matrices never get new values. Until then, a copy is kept.
        self._matrix_or_plan = _snapshot(matrix)
        self.stored_shape = tuple(_stored_values(self._matrix_or_plan).shape)

    def apply(self, values: Any, pattern: Segments) -> tuple[Any, Segments]:
        """The values by rows, and their pattern. The given `pattern` is that of the matrix's `csr_arrays`."""
        plan = self._matrix_or_plan
        if not isinstance(plan, _Plan):
            is_merged = _format(plan) == "coo" and pattern._offsets.entries < self.stored_shape[0]
            plan = self._matrix_or_plan = (_plan_by_sorting if is_merged else _plan_by_numbering)(plan, pattern)
        # The maximum of one value is that value, where a sum would lose the sign of a zero.
        return segment_reduce(values, plan.sources, "sum" if plan.has_duplicates else "max"), plan.pattern


class _Plan(NamedTuple):
    sources: Segments
    """For each entry of the pattern, the stored values that it stands for."""
    has_duplicates: bool
    pattern: Segments


def _snapshot(matrix: Any) -> Any:
    """A copy that has an array of values, and that converts just as the matrix does."""
    if _is_tensor(matrix):
        return matrix.clone()
    if _format(matrix) == "dok":
        return matrix.tocoo()
    snapshot = matrix.copy()
    if _format(matrix) == "coo":
        # It decides whether a conversion sorts each row.
        snapshot.has_canonical_format = matrix.has_canonical_format
    return snapshot


def _plan_by_sorting(matrix: Any, pattern: Segments) -> _Plan:
    """For coordinates with duplicates, which every library adds up after sorting by row and then by column."""
    import numpy as np

    rows, columns = map(_as_numpy, matrix._indices() if _is_tensor(matrix) else (matrix.row, matrix.col))
    order = np.lexsort((columns, rows))
    rows, columns = rows[order], columns[order]
    is_boundary = np.ones(len(order) + 1, bool)
    is_boundary[1:-1] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
    return _Plan(Segments(np.flatnonzero(is_boundary), indices=order, sources=len(order)), True, pattern)


def _plan_by_numbering(matrix: Any, pattern: Segments) -> _Plan:
    """Converts a matrix whose values number their places. They count from 1, as a conversion may drop zeros."""
    import numpy as np

    shape = _stored_values(matrix).shape
    count = math.prod(shape)
    offsets, indices, numbers = csr_arrays(_with_stored_values(matrix, np.arange(1.0, count + 1).reshape(shape)))
    order = _as_numpy(numbers).astype(np.int64) - 1
    if len(order) != pattern._offsets.entries:
        # New values may fill in the zeros that the first conversion dropped.
        pattern = Segments(offsets, indices=indices, sources=matrix.shape[1])
    return _Plan(Segments(np.arange(len(order) + 1), indices=order, sources=count), False, pattern)


def _with_stored_values(matrix: Any, values: Any) -> Any:
    """`values` is a NumPy array."""
    if not _is_tensor(matrix):
        other = copy.copy(matrix)
        other.data = values
        if isinstance(library_of(matrix.data), CuPy):
            with matrix.data.device:
                other.data = sys.modules["cupy"].asarray(values)
        return other
    torch, options = sys.modules["torch"], {"device": matrix.device, "check_invariants": False}
    values = torch.from_numpy(values).to(matrix.device)
    if _format(matrix) == "coo":
        return torch.sparse_coo_tensor(matrix._indices(), values, matrix.shape, **options)
    is_by_rows = _format(matrix) == "bsr"
    offsets = matrix.crow_indices() if is_by_rows else matrix.ccol_indices()
    indices = matrix.col_indices() if is_by_rows else matrix.row_indices()
    return torch.sparse_compressed_tensor(offsets, indices, values, matrix.shape, layout=matrix.layout, **options)


def _stored_values(matrix: Any) -> Any:
    if not _is_tensor(matrix):
        return matrix.data
    return matrix._values() if _format(matrix) == "coo" else matrix.values()


def _as_numpy(array: Any) -> Any:
    on_host = library_of(array).to_host(array)
    return on_host.numpy() if _is_tensor(on_host) else on_host


def _format(matrix: Any) -> str:
    return str(matrix.layout).removeprefix("torch.sparse_") if _is_tensor(matrix) else str(matrix.format)


def _is_tensor(matrix: Any) -> bool:
    return isinstance(library_of(matrix), Torch)
