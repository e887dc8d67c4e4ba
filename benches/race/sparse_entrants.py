"""Each library's ways to multiply a CSR matrix and to sum segments."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import foldsmith
import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from contestant import Contestant, Spellings, Unsupported, plain_spellings
from sparse_inputs import Ragged

# Without an analysis a few lanes take a whole row, and one this long would use up the race's time.
LONGEST_UNANALYSED_ROW = 1_000_000


def torch_matrix(problem: Ragged) -> torch.Tensor:
    assert problem.indices is not None and problem.x is not None
    shape = (problem.rows, len(problem.x))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # PyTorch calls the layout a beta.
        return torch.sparse_csr_tensor(problem.offsets, problem.indices, problem.values, shape, check_invariants=False)


def analysis_of(problem: Ragged) -> Callable[[], object]:
    if problem.x is None:
        return partial(foldsmith.Segments, problem.offsets)
    return partial(foldsmith.Csr, torch_matrix(problem))


def foldsmith_product(problem: Ragged, threads: int | None) -> Spellings:
    matvec = partial(foldsmith.Csr(torch_matrix(problem)).matvec, problem.x, threads=threads)
    return plain_spellings({"matvec": matvec, "matvec into y": partial(matvec, problem.values.new_empty(problem.rows))})


def torch_product(problem: Ragged) -> Spellings:
    matrix, y = torch_matrix(problem), problem.values.new_zeros(problem.rows)
    x: Any = problem.x
    return plain_spellings(
        {"mv": lambda: torch.mv(matrix, x), "addmv into y": lambda: torch.addmv(y, matrix, x, beta=0, out=y)}
    )


def scipy_product(problem: Ragged) -> Spellings:
    from scipy.sparse import csr_array

    values, offsets, indices, x = (tensor.numpy() for tensor in problem.tensors())
    matrix = csr_array((values, indices, offsets), shape=(problem.rows, len(x)))
    return plain_spellings({"@": lambda: matrix @ x})


def cupy_product(problem: Ragged) -> Spellings:
    import cupy
    from cupyx import cusparse
    from cupyx.scipy.sparse import csr_matrix

    values, offsets, indices, x = map(cupy.from_dlpack, problem.tensors())
    matrix = csr_matrix((values, indices, offsets), shape=(problem.rows, len(x)))
    matrix.has_canonical_format = True
    y = cupy.from_dlpack(problem.values.new_zeros(problem.rows))
    return {"spmv into y": lambda: Contestant(lambda: cusparse.spmv(matrix, x, y), from_dlpack)}


def foldsmith_sums(problem: Ragged, threads: int | None) -> Spellings:
    segments = foldsmith.Segments(problem.offsets)
    return plain_spellings(
        {"Segments": partial(foldsmith.segment_reduce, problem.values, segments, "sum", threads=threads)}
    )


def foldsmith_checked_sums(problem: Ragged, threads: int | None) -> Spellings:
    return plain_spellings(
        {"offsets": partial(foldsmith.segment_reduce, problem.values, problem.offsets, "sum", threads=threads)}
    )


def foldsmith_unanalysed_sums(problem: Ragged) -> Spellings:
    if problem.longest > LONGEST_UNANALYSED_ROW:
        raise Unsupported("a row is too long")
    status = problem.offsets.new_empty(1)
    return plain_spellings(
        {"status": partial(foldsmith.segment_reduce, problem.values, problem.offsets, "sum", status=status)}
    )


def torch_sums(problem: Ragged) -> Spellings:
    return plain_spellings(
        {"segment_reduce": partial(torch.segment_reduce, problem.values, "sum", offsets=problem.offsets, unsafe=True)}
    )


def numpy_sums(problem: Ragged) -> Spellings:
    values, offsets = problem.values.numpy(), problem.offsets.numpy().astype(np.intp)
    if not np.diff(offsets).all():
        raise Unsupported("reduceat has no empty segments")
    return plain_spellings({"reduceat": partial(np.add.reduceat, values, offsets[:-1])})
