"""Living with the rest of a program: its imports, threads and child processes."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import scipy.sparse

from foldsmith import Csr, Segments, reduce, segment_reduce


def run(program):
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)


def test_no_library_is_imported():
    run("""
import sys, foldsmith
try:
    foldsmith.reduce([1], "sum", dtype=float)
except TypeError:
    pass
assert len(foldsmith.Segments([0, 1, 3])) == 2
try:
    foldsmith.Csr([[1]])
except TypeError:
    pass
assert not {"numpy", "torch"} & sys.modules.keys()
import numpy
assert foldsmith.reduce(numpy.ones(3), "sum", dtype=numpy.float32) == 3
assert foldsmith.segment_reduce(numpy.ones(3), [0, 1, 3], "sum").tolist() == [1, 2]
assert not {"torch", "ml_dtypes", "scipy"} & sys.modules.keys()
""")


def test_cuda_without_a_gpu_is_an_exception(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    run("""
import foldsmith, numpy, pytest
with pytest.raises(ValueError, match="NVIDIA|CUDA"):
    foldsmith.reduce(numpy.ones(3), "sum", target="cuda")
assert "cuda" not in foldsmith.targets()
""")


def test_torch_works_without_numpy():
    run("""
import sys
sys.modules["numpy"] = None
import foldsmith, torch
assert foldsmith.reduce(torch.ones(3), "sum", dtype=torch.float64).item() == 3
assert foldsmith.reduce(torch.ones(2, 20000), "sum", 0).tolist() == [2] * 20000
""")


def test_torch_from_before_the_exchange_api():
    run("""
import foldsmith, torch
del torch.Tensor.__dlpack_c_exchange_api__
with torch.no_grad():
    result = foldsmith.reduce(torch.nn.Parameter(torch.ones(3, 2)).T, "sum", 1)
assert type(result) is torch.Tensor and result.tolist() == [3, 3]
""")


@pytest.mark.parametrize("kind", ["dense", "segments", "matrix"])
def test_the_gil_is_released(kind):
    x = np.ones(1 << 20, np.float32)
    call = {
        "dense": partial(reduce, x, "sum"),
        "segments": partial(segment_reduce, x, Segments([0, 5, len(x)]), "sum"),
        "matrix": partial(Csr(scipy.sparse.eye_array(len(x), dtype=x.dtype, format="csr")).matvec, x),
    }[kind]
    call(threads=1)
    gate, seen = threading.Lock(), []

    def witness():
        with gate:
            seen.append(True)

    # With this interval no thread is ever made to give the GIL up, so the witness can run only inside the call.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=witness)
        with gate:
            thread.start()
        for _ in range(10_000):
            if not seen:
                call(threads=1)
        assert seen
        thread.join()
    finally:
        sys.setswitchinterval(interval)


def total_of_ones(count):
    return reduce(np.ones(count, np.float32), "sum", threads=2)


COUNTS = [(1 << 22) + extra for extra in range(16)]


def test_many_threads_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(total_of_ones, COUNTS)) == COUNTS


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_children_of_a_process_whose_pool_has_started(method):
    assert total_of_ones(COUNTS[0]) == COUNTS[0]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(total_of_ones, COUNTS).get(timeout=300) == COUNTS
    assert total_of_ones(COUNTS[1]) == COUNTS[1]


def test_the_caches_can_be_seen_and_resized():
    run("""
import foldsmith, numpy
for _ in range(3):
    foldsmith.reduce(numpy.ones(5), "sum")
stats = foldsmith.cache_stats()
assert stats == dict(capacity=1024, problems=1, code=1, hits=2, misses=1, compiles=1, evictions=0), stats
foldsmith.set_cache_capacity(0)
assert foldsmith.reduce(numpy.ones(5), "sum") == 5 and foldsmith.cache_stats()["code"] == 0
""")


def test_references_are_not_leaked():
    x, out = np.ones((2, 3), np.float32), np.zeros(3, np.float32)
    watched = (x, out, x.dtype)
    reduce(x, "sum")
    before = [sys.getrefcount(item) for item in watched]
    for _ in range(100):
        reduce(x, "sum"), reduce(x, "mean_var", 0), reduce(x, "sum", 0, out=out)
    assert [sys.getrefcount(item) for item in watched] == before


def test_the_stubs_match_the_module(tmp_path):
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "foldsmith._native"], check=True, cwd=tmp_path)
