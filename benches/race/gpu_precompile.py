"""Fills the peers' disk caches from many processes at once. Compiling row by row would take minutes."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import sys
import time

import torch

from gpu_inputs import make_problem
from heat import spellings_of
from results import peers_for
from workloads import Workload

COMPILING_PEERS = ("torch-compile", "cupy", "liger")
GPU_BYTES_PER_PROCESS = 5 << 30
TIMEOUT_SECONDS = 90


def precompile(workloads: list[Workload], peers: list[str]) -> None:
    tasks = [
        (peer, workload) for peer in COMPILING_PEERS for workload in workloads if peer in peers_for(workload, peers)
    ]
    # A step over hundreds of tensors takes longest to compile, so it starts first.
    tasks.sort(key=lambda task: task[1].op != "total_norm")
    room = torch.cuda.mem_get_info()[0] // GPU_BYTES_PER_PROCESS
    processes = min(len(os.sched_getaffinity(0)), room, len(tasks) // 2)
    if processes < 2:
        return
    print(f"compiling the peers' kernels in {processes} processes:", end=" ", file=sys.stderr, flush=True)
    start = time.perf_counter()
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        work = pool.starmap_async(_call_once, tasks, chunksize=1)
        work.wait(TIMEOUT_SECONDS)
        rest = "" if work.ready() else ", and the rest row by row"
    print(f"{time.perf_counter() - start:.0f} s{rest}", file=sys.stderr, flush=True)


def configure_torch_compile() -> None:
    """Every process needs the same settings, which are part of the caches' keys."""
    from torch._inductor import config  # It takes a second to load.

    config.compile_threads = 1
    # What won while other processes shared the GPU must not be remembered.
    config.autotune_local_cache = False


def _call_once(peer: str, workload: Workload) -> None:
    # The race meets any error again, and reports it.
    with contextlib.suppress(Exception):
        if peer == "torch-compile":
            configure_torch_compile()
        for build in spellings_of(peer, make_problem(workload)).values():
            build().call()
    torch.cuda.empty_cache()
