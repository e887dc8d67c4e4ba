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

from foldsmith import Csr, Segments, reduce, segment_reduce, softmax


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
    assert_releases_the_gil(lambda _: call(threads=1))


@pytest.mark.parametrize("kind", ["plain", "with out", "fused", "segments", "matrix"])
def test_the_gil_is_released_while_a_small_problem_is_compiled(kind):
    x, segments = np.ones(3, np.float32), Segments([0, 3])
    call = {
        "plain": partial(reduce, x, "sum"),
        "with out": partial(reduce, x, "sum", out=np.zeros((), np.float32)),
        "fused": partial(softmax, x),
        "segments": partial(segment_reduce, x, segments, "sum"),
        "matrix": partial(Csr(scipy.sparse.eye_array(3, dtype=x.dtype, format="csr")).matvec, x),
    }[kind]
    # Each limit on threads is another problem to the cache.
    assert_releases_the_gil(lambda attempt: call(threads=1 + attempt))


def test_the_gil_is_released_while_a_kernel_compiles_another_variant():
    matrix, x, y = Csr(scipy.sparse.eye_array(3, format="csr")), np.ones(3), np.zeros(3)
    attempts = 500
    for attempt in range(attempts):
        matrix.matvec(x, threads=1 + attempt)
    assert_releases_the_gil(lambda attempt: matrix.matvec(x, y, beta=1, threads=1 + attempt), attempts)


def assert_releases_the_gil(call, attempts=10_000):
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
        for attempt in range(attempts):
            if not seen:
                call(attempt)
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


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_child_forked_while_another_thread_transposes_a_matrix():
    run("""
import foldsmith, numpy, os, scipy.sparse, signal, threading
matrix, x = foldsmith.Csr(scipy.sparse.eye_array(3, format="csr")), numpy.ones(3)
parent, on_host, has_begun, may_end = os.getpid(), foldsmith.Segments._on_host, threading.Event(), threading.Event()

def stalling(segments):
    if os.getpid() == parent:
        has_begun.set()
        may_end.wait()
    return on_host(segments)

foldsmith.Segments._on_host = stalling
threading.Thread(target=lambda: matrix.matvec(x, op="t")).start()
has_begun.wait()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(matrix.matvec(x, op="t").tolist() != [1, 1, 1])
may_end.set()
assert os.wait()[1] == 0
""")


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
