"""Keeps the GPU's work in a child process. A kernel's fault ruins its process, so the next row gets a new one."""

from __future__ import annotations

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import foldsmith
import torch

from errors import RaceError
from gpu_heat import race_on_gpu, race_on_host
from gpu_precompile import configure_torch_compile, precompile
from gpu_timing import Stopwatch
from machine import package_version
from results import FOLDSMITH, GpuLimit, GpuRace, GpuRow, Outcome, empty_row
from workloads import Workload

# The longer one takes scratch and a second launch. Neither is in the table, whose first calls must compile.
CACHED_CALLS = [Workload(f"cached_call_{length}", "sum", "f32", (length,), (0,)) for length in (64, 10**6)]


class GpuProcess:
    """The child is forked, so that it need not load PyTorch again. The parent must therefore never use CUDA."""

    def __init__(self, peers: list[str]) -> None:
        self._peers = peers
        self._child = _new_child()

    def start_race(self, workloads: list[Workload]) -> GpuRace:
        """Compiles the peers' kernels and measures the limit. The race has no rows yet."""
        return self._child.submit(_start_race, workloads, self._peers).result()

    def race(self, workload: Workload, limit: GpuLimit) -> GpuRow:
        try:
            row, is_usable = self._child.submit(_race, workload, self._peers, limit).result()
        except RuntimeError as error:  # No room for the input, or the child has died.
            row, is_usable = _failed_row(workload, error), False
        if not is_usable:
            self.close()
            self._child = _new_child()
        return row

    def close(self) -> None:
        self._child.shutdown()


def _new_child() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


def _failed_row(workload: Workload, error: Exception) -> GpuRow:
    detail = f"the row could not be raced: {error}".splitlines()[0]
    outcome = Outcome(entrant=FOLDSMITH, spelling="", status="error", detail=detail, median_us=None, samples=0)
    return {**empty_row(workload), "outcomes": [outcome], "input_bytes": 0, "traffic_bytes": 0, "first_call_ms": None}


@cache
def _stopwatch() -> Stopwatch:
    return Stopwatch()


def _start_race(workloads: list[Workload], peers: list[str]) -> GpuRace:
    if not torch.cuda.is_available():
        raise RaceError("PyTorch finds no NVIDIA GPU")
    precompile(workloads, peers)
    return GpuRace(
        gpu=torch.cuda.get_device_name(),
        versions=_versions(peers),
        limit=_stopwatch().measure_limit(),
        cached_calls=[race_on_host(workload) for workload in CACHED_CALLS],
        rows=[],
    )


def _race(workload: Workload, peers: list[str], limit: GpuLimit) -> tuple[GpuRow, bool]:
    """The row, and whether this process can still use the GPU."""
    if "torch-compile" in peers:
        configure_torch_compile()
    row = race_on_gpu(workload, peers, _stopwatch(), limit)
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return row, False
    return row, True


def _versions(peers: list[str]) -> dict[str, str]:
    found = {"foldsmith": foldsmith.__version__, "PyTorch": str(torch.__version__)}
    if "liger" in peers:
        found["Liger-Kernel"] = package_version("liger-kernel")
    if {"cupy", "cub"} & set(peers):
        try:
            import cupy
        except ImportError as error:
            print(f"warning: CuPy cannot be imported: {error}", file=sys.stderr)
        else:
            found["CuPy"] = cupy.__version__
    return found
