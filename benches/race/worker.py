"""Runs one job inside the race's environment: the job comes on stdin, the results go to the file named."""

from __future__ import annotations

import faulthandler
import importlib.util
import json
import pickle
import platform
import sys
import time
from pathlib import Path

import report
import sweep_report
from entrants import onednn
from heat import Heat
from inputs import make_problem
from machine import describe_cpu, package_version
from reference import make_reference
from results import FOLDSMITH, LIMIT, MEMORY_ORDER, CpuRow, Job, Race, peers_for
from timing import TURN_SECONDS, cpu_seconds_of_others, take_turn
from workloads import Workload

CACHED_CALL = Workload("cached_call", "sum", "f32", (64,), (0,))
CACHED_CALL_PEERS = ("numpy", "torch")
PACKAGES = {"foldsmith": "foldsmith", "PyTorch": "torch", "NumPy": "numpy", "ONNX Runtime": "onnxruntime"}


def run_job(job: Job) -> Race:
    rows = []
    for number, workload in enumerate(job.workloads, 1):
        print(f"[{report.thread_phrase(job.threads)}, {number}/{len(job.workloads)}]", end=" ", flush=True)
        try:
            rows.append((race_step if workload.table == "steps" else race_reduction)(workload, job.peers, job.threads))
        except (MemoryError, ValueError) as error:
            sys.exit(f"cannot set up {workload.name}: {error}")
        print((sweep_report if workload.view else report).table_line(rows[-1]), flush=True)
    call_peers = [peer for peer in job.peers if peer in CACHED_CALL_PEERS]
    cached_call = race_reduction(CACHED_CALL, call_peers, job.threads)
    return Race(threads=job.threads, cpu=describe_cpu(), versions=versions(), rows=rows, cached_call=cached_call)


def race_reduction(workload: Workload, peers: list[str], threads: int) -> CpuRow:
    problem = make_problem(workload, threads)
    reference = make_reference(problem)
    heat = Heat(problem, reference)
    beside = [MEMORY_ORDER] if workload.view else [] if workload.table == "own" else [LIMIT]
    for entrant in [FOLDSMITH, *beside, *peers_for(workload, peers)]:
        heat.enter(entrant)
    row = run_heat(heat)
    for outcome in row["outcomes"]:
        if outcome["entrant"] == LIMIT and outcome["median_us"] is not None:
            traffic = sum(array.nbytes for array in problem.arrays) + reference.output_bytes(problem.storage.itemsize)
            outcome["median_us"] *= traffic / problem.storage.nbytes
    return row


def race_step(workload: Workload, peers: list[str], threads: int) -> CpuRow:
    # These load PyTorch, which the other tables seldom need without peers.
    from entrants.steps import limit
    from step_inputs import make_step_problem
    from step_reference import StepReference

    problem = make_step_problem(workload, "cpu", threads)
    reference = StepReference(problem)
    heat = Heat(problem, reference)
    for entrant in [FOLDSMITH, *peers_for(workload, peers)]:
        heat.enter(entrant)
    heat.admit(LIMIT, lambda: limit.spellings(problem, reference.traffic()))
    return run_heat(heat)


def run_heat(heat: Heat) -> CpuRow:
    start, others_at_start = time.perf_counter(), cpu_seconds_of_others()
    heat.run(take_turn)
    others = (cpu_seconds_of_others() - others_at_start) / max(time.perf_counter() - start, TURN_SECONDS)
    return {**heat.row, "cores_used_by_others": round(max(others, 0), 2)}


def versions() -> dict[str, str]:
    installed = {title: package_version(package) for title, package in PACKAGES.items()}
    return {**installed, "oneDNN": onednn.version(), "Python": platform.python_version()}


if __name__ == "__main__":
    faulthandler.enable()
    if importlib.util.find_spec("foldsmith") is None:
        sys.exit("foldsmith is not in the race's environment: run once without --skip-build")
    try:
        Path(sys.argv[1]).write_text(json.dumps(run_job(pickle.load(sys.stdin.buffer))))
    except KeyboardInterrupt:
        sys.exit(130)
