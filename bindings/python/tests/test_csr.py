"""`Csr`, against SciPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
import torch

from foldsmith import Csr

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .* (beta state|implicitly disabled):UserWarning")

TYPES = ["float32", "float64", "complex64", "complex128"]
LENGTHS = [0, 3, 0, 0, 40, 600, 1, 5000, *range(30), 0]
SHAPE = (len(LENGTHS), 700)


def noise(count, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, count))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def ragged(dtype="float32", index_type="int32"):
    """It has empty rows, and unsorted and repeated columns."""
    offsets = np.cumsum([0, *LENGTHS]).astype(index_type)
    indices = np.random.default_rng(1).integers(SHAPE[1], size=offsets[-1]).astype(index_type)
    return scipy.sparse.csr_array((noise(len(indices), dtype, 2), indices, offsets), shape=SHAPE)


def as_torch(matrix):
    arrays = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*arrays, matrix.shape, check_invariants=False)


def applied(matrix, op):
    return {"n": matrix, "t": matrix.T, "h": matrix.conj().T}[op].astype(np.result_type(matrix.dtype, "float64"))


def assert_close(found, expected, dtype):
    assert type(found) is np.ndarray and found.dtype == dtype and found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=40 * np.finfo(dtype).eps * np.abs(expected).max())


@pytest.mark.parametrize("op", "nth")
@pytest.mark.parametrize("index_type", ["int32", "int64"])
@pytest.mark.parametrize("dtype", TYPES)
def test_products(dtype, index_type, op):
    matrix = ragged(dtype, index_type)
    own, exact = Csr(matrix), applied(matrix, op)
    x, y = noise(exact.shape[1], dtype), noise(exact.shape[0], dtype, 3)
    assert (own.shape, own.dtype) == (SHAPE, dtype)
    assert_close(own.matvec(x, op=op), exact @ x, dtype)
    alpha, beta = (2 - 1j, 0.5j) if "complex" in dtype else (np.float32(-2), 0.5)
    expected = alpha * (exact @ x) + beta * y
    assert own.matvec(x, y, alpha=alpha, beta=beta, op=op) is y
    assert_close(y, expected, dtype)
    y.fill(np.nan)
    assert_close(own.matvec(x, y, alpha=3, op=op), 3 * (exact @ x), dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_pytorch_gives_the_same_bits(dtype):
    matrix, x = ragged(dtype), noise(SHAPE[0], dtype)
    own, expected = Csr(as_torch(matrix)), Csr(matrix).matvec(x, op="h")
    found = own.matvec(torch.from_numpy(x.conj()).conj(), op="H")
    assert type(found) is torch.Tensor and found.dtype == own.dtype == getattr(torch, dtype)
    assert found.numpy().tobytes() == own.matvec(x, op="h").tobytes() == expected.tobytes()


@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_strided_vectors(dtype, library):
    own, x, y = Csr(ragged(dtype)), noise(2 * SHAPE[1], dtype), noise(2 * SHAPE[0], dtype)
    expected = y.copy()
    expected[::2] = own.matvec(x[::2].copy(), y[::2].copy(), beta=2)
    own.matvec(library(x)[::2], library(y)[::2], beta=2)
    assert y.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "convert",
    [
        *(getattr(scipy.sparse, name) for name in ("csr_matrix", "csc_array", "coo_array", "lil_matrix", "bsr_array")),
        lambda dense: torch.from_numpy(dense).to_sparse_coo(),
        lambda dense: torch.from_numpy(dense).to_sparse_csc(),
        lambda dense: torch.from_numpy(dense).to_sparse_bsr((1, 3)),
    ],
)
def test_other_formats_are_converted(convert):
    assert Csr(convert(np.array([[1.0, 0, 2], [0, 3, 0]]))).matvec(np.array([1.0, 10, 100])).tolist() == [201, 30]


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (1, 1)])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy])
def test_matrices_without_entries(shape, dtype, library):
    own = Csr(scipy.sparse.csr_array(shape, dtype=dtype))
    assert own.matvec(library(np.ones(shape[1], dtype))).tolist() == [0] * shape[0]
    assert own.matvec(library(np.ones(shape[0], dtype)), op="t").tolist() == [0] * shape[1]


def test_new_values_with_the_same_analysis():
    matrix, x = ragged(), noise(SHAPE[0], "float32")
    own = Csr(matrix)
    before = own.matvec(x, op="t")
    other = own.with_values(ragged("complex128").data)
    assert other.explain() == own.explain() and "long" in own.explain()
    assert "complex128" in repr(other)
    assert_close(other.matvec(x.astype(complex), op="h"), applied(ragged("complex128"), "h") @ x, "complex128")
    assert own.with_values(2 * matrix.data).matvec(x, op="t").tobytes() == (2 * before).tobytes()


def test_scipy_may_sort_the_matrix_afterwards():
    factor = scipy.sparse.csr_array([[1.0, 2], [3, 4]])
    matrix = factor @ factor
    assert not matrix.has_sorted_indices
    own = Csr(matrix)
    other = own.with_values(matrix.data)
    matrix.sum_duplicates()
    assert own.matvec(np.array([1.0, 10])).tolist() == other.matvec(np.array([1.0, 10])).tolist() == [107, 235]


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("convert", [lambda matrix: matrix, as_torch], ids=["scipy", "torch"])
def test_the_arrays_of_the_matrix_may_change(convert, dtype):
    matrix, x = ragged(dtype), noise(SHAPE[0], dtype)
    own = Csr(convert(matrix))
    for array in (matrix.data, matrix.indices, matrix.indptr):
        array.fill(0)
    assert_close(own.matvec(x, op="t"), applied(ragged(dtype), "t") @ x, dtype)


# Unsorted, with duplicates and an empty row.
ROWS, COLUMNS = np.array([3, 0, 1, 3, 0, 1, 3, 0]), np.array([4, 5, 0, 1, 5, 3, 4, 2])


def from_keys(values):
    matrix = scipy.sparse.dok_array((4, 6), dtype=values.dtype)
    for row, column, value in zip(ROWS, np.arange(8) % 5, values, strict=True):
        matrix[row, column] = value or 1
    return matrix


SHUFFLED = {
    "dok": from_keys,
    "coo of a dok": lambda values: from_keys(values).tocoo(),
    "csr": lambda values: scipy.sparse.csr_array((values, COLUMNS, [0, 5, 6, 6, 8]), (4, 6)),
    "csc": lambda values: scipy.sparse.csc_array((values, ROWS, [0, 4, 4, 5, 5, 7, 8]), (4, 6)),
    "coo": lambda values: scipy.sparse.coo_array((values, (ROWS, COLUMNS)), (4, 6)),
    "coo without duplicates": lambda values: scipy.sparse.coo_matrix((values, (ROWS, np.arange(8) % 5)), (4, 6)),
    "bsr": lambda values: scipy.sparse.bsr_array((values.reshape(2, 2, 2), [2, 0], [0, 2, 2]), (4, 6)),
    "dia": lambda values: scipy.sparse.dia_array((values.reshape(2, 4), [1, -1]), (4, 6)),
    "torch coo": lambda values: torch.sparse_coo_tensor(np.stack([ROWS, COLUMNS]), values, (4, 6)),
    "torch coo without duplicates": lambda values: torch.sparse_coo_tensor(
        np.stack([ROWS, np.arange(8) % 5]), values, (4, 6)
    ),
    "torch csc": lambda values: torch.sparse_csc_tensor(
        [0, 3, 3, 4, 5, 7, 8], [0, 1, 3, 1, 0, 1, 3, 0], values, (4, 6)
    ),
    "torch bsr": lambda values: torch.sparse_bsr_tensor([0, 2, 2], [0, 2], values.reshape(2, 2, 2), (4, 6)),
    "torch bsc": lambda values: torch.sparse_bsc_tensor([0, 1, 1, 2], [1, 0], values.reshape(2, 2, 2), (4, 6)),
}


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("name", SHUFFLED)
def test_new_values_come_in_the_order_of_the_given_matrix(name, dtype):
    make, values = SHUFFLED[name], (np.arange(1, 9) * (1 + 2j if "complex" in dtype else 1)).astype(dtype)
    dense = make(values).to_dense().numpy() if "torch" in name else make(values).toarray()
    matrix = make(np.array([1.0, 0, 1, 1, 0, 1, 1, 1]))
    own = Csr(matrix)
    if hasattr(matrix, "sum_duplicates"):
        matrix.sum_duplicates()
    for given in (values, torch.from_numpy(values)):
        own = own.with_values(given)
        for op, exact in [("n", dense), ("h", dense.conj().T)]:
            x = (10.0 ** np.arange(exact.shape[1])).astype(dtype)
            assert own.matvec(x, op=op).tolist() == (exact @ x).tolist()


@pytest.mark.parametrize("name", ["csc", "coo", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("dense", [np.array([[1.0, 2], [3, 4]]), np.zeros((2, 2))], ids=["full", "empty"])
def test_a_matrix_takes_its_own_values(name, dense):
    matrix = scipy.sparse.csc_array(dense).asformat(name)
    values = np.array([*matrix.values()]) if name == "dok" else matrix.tocsr().data if name == "lil" else matrix.data
    assert Csr(matrix).with_values(values).matvec(np.array([1.0, 10])).tolist() == (dense @ [1, 10]).tolist()


def test_threads_change_no_bit_and_share_one_transpose():
    matrix = scipy.sparse.vstack([ragged()] * 60, format="csr")
    own, x = Csr(matrix), noise(matrix.shape[0], "float32")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: own.matvec(x, op="t", threads=n), [1, 2, 3, 7] * 2))
    assert len({result.tobytes() for result in results}) == 1
    assert_close(results[0], applied(matrix, "t") @ x, "float32")


def test_autograd_sees_that_y_changed():
    y = torch.zeros(SHAPE[0], dtype=torch.complex64)
    Csr(ragged("complex64")).matvec(noise(SHAPE[1], "complex64"), y)
    assert y._version > 0


def damaged(name, position, value):
    matrix = ragged()
    getattr(matrix, name)[position] = value
    return matrix


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda: damaged("indices", 3, 700), ValueError, "row 4 has the index 700"),
        (lambda: as_torch(damaged("indices", 0, -1)), ValueError, "row 1 has the index -1"),
        (lambda: damaged("indptr", 6, 1), ValueError, "row 5 "),
        (lambda: damaged("indptr", -1, 10**6), ValueError, f"row {SHAPE[0] - 1} "),
        (lambda: ragged("int32"), TypeError, "holds int32; convert"),
        (lambda: np.eye(2), TypeError, "got a dense ndarray"),
        (lambda: torch.eye(2), TypeError, "got a dense Tensor"),
        (lambda: scipy.sparse.csr_array(np.ones(3)), ValueError, "two axes"),
        (lambda: torch.ones(2, 2, 2).to_sparse_csr(), ValueError, "two axes"),
        (lambda: as_torch(ragged()).requires_grad_(), ValueError, "requires grad"),
        (lambda: as_torch(ragged("complex64")).requires_grad_(), ValueError, "requires grad"),
    ],
)
def test_bad_matrices(make, error, cause):
    matrix = make()
    with pytest.raises(error, match=cause):
        Csr(matrix)


def test_bad_calls_leave_y_alone():
    own, x, y = Csr(ragged()), noise(SHAPE[1], "float32"), np.ones(SHAPE[0], "float32")
    for call, error, cause in [
        (lambda: own.matvec(x[1:], y), ValueError, r"x must have shape \(700,\); got \(699,\)"),
        (lambda: own.matvec(x, y, op="t"), ValueError, "x must have shape"),
        (lambda: own.matvec(x, y[1:]), ValueError, "y must have shape"),
        (lambda: own.matvec(x.astype(float), y), TypeError, "x holds float64, but the matrix float32"),
        (lambda: own.matvec(list(x), y), TypeError, "x must be an array"),
        (lambda: own.matvec(x, beta=1), ValueError, "y is needed"),
        (lambda: own.matvec(x, y, alpha=1j), TypeError, "must be real"),
        (lambda: own.matvec(x, y, alpha="2"), TypeError, "alpha must be a number"),
        (lambda: own.matvec(x, y, op="c"), ValueError, "op must be"),
        (lambda: own.matvec(x, y, threads=0), ValueError, "threads"),
        (lambda: own.matvec(x, x[: len(y)]), ValueError, "overlap"),
        (lambda: own.matvec(x, np.frombuffer(y.tobytes(), "float32")), ValueError, "read-only"),
        (lambda: own.with_values(x), ValueError, "values must have shape"),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert (y == 1).all()
