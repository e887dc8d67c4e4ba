"""Races foldsmith's SpMV and segmented sums against SciPy, NumPy and PyTorch, or against cuSPARSE and CUB."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from typing import TypedDict

import environment
import options
from errors import RaceError, run_as_command
from run import thread_counts


class SparseJob(TypedDict):
    threads: int | None  # None on the GPU.
    shrink: int
    only: list[str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    devices = parser.add_mutually_exclusive_group()
    devices.add_argument("--threads", type=thread_counts, default=[1, 2], metavar="N,...", help="default: 1,2")
    devices.add_argument(
        "--gpu", action="store_true", help="race on an NVIDIA GPU, with this Python's foldsmith, PyTorch and CuPy"
    )
    parser.add_argument(
        "--only",
        type=options.names,
        default=[],
        metavar="WORD,...",
        help="race the tables and rows with one of these in their name, such as spmv, segmented or power_law",
    )
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="divide all sizes by N, for a quick check")
    parser.add_argument("--skip-build", action="store_true", help="race the foldsmith that is already installed")
    arguments = parser.parse_args()
    if arguments.shrink < 1:
        parser.error("--shrink must be at least 1")
    return arguments


def run_worker(job: SparseJob) -> bool:
    """Each thread count gets a process of its own, as thread pools read their size when they load."""
    threads = job["threads"]
    python = sys.executable if threads is None else str(environment.PYTHON)
    variables = None if threads is None else environment.worker_variables(threads)
    command = [python, str(environment.SOURCES / "sparse_worker.py"), json.dumps(job)]
    return subprocess.run(command, env=variables, check=False).returncode == 0


def main() -> None:
    arguments = parse_arguments()
    if not arguments.gpu:
        environment.prepare(build_foldsmith=not arguments.skip_build)
    counts = [None] if arguments.gpu else arguments.threads
    passed = [run_worker(SparseJob(threads=n, shrink=arguments.shrink, only=arguments.only)) for n in counts]
    if not all(passed):
        raise RaceError("foldsmith failed, or a row did not run; see above")


if __name__ == "__main__":
    run_as_command(main)
