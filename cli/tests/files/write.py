"""Writes the files of this folder with NumPy and SciPy, so that the tests read what those libraries really write."""

import gzip
import os
import zipfile
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse

os.chdir(Path(__file__).parent)

matrix = np.array([[1, 2, 3], [4, 5, 6]], "f4")
arrays = {
    "arr_2": matrix,
    "arr_10": np.asfortranarray(matrix.astype(">i2")),
    "complex": np.array([1 + 2j, 3, 0], "c8"),
    "records": np.zeros(2, [("größe", "f4", (2,)), ("inner", [("a", "i1")])]),
    "text": np.array(["one", "two"]),
    "x": np.array([100.0, 10.0, 1.0]),
}
np.savez("stored.npz", **arrays)
np.savez_compressed("compressed.npz", **arrays)

dense = np.array([[1, 0, 2], [0, 0, 0], [0, 3, 4], [5, 0, 0]])
scipy.sparse.save_npz("csr.npz", scipy.sparse.csr_array(dense.astype("f4")))
scipy.sparse.save_npz("csc.npz", scipy.sparse.csc_matrix(dense), compressed=False)
scipy.sparse.save_npz("coo.npz", scipy.sparse.coo_array(dense * 1j))
scipy.sparse.save_npz("dia.npz", scipy.sparse.dia_array(dense))
with gzip.open("coordinate.mtx.gz", "wb") as file:
    scipy.io.mmwrite(file, scipy.sparse.coo_array(dense))

# With this limit, a small archive gets the records of one that is larger than 4 GiB.
zipfile.ZIP64_LIMIT = 0
np.savez_compressed("zip64.npz", **arrays)
