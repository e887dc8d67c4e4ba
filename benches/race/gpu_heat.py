"""Races one workload on the GPU."""

from __future__ import annotations

import contextlib

from contestant import TensorProblem
from gpu_inputs import GpuProblem, make_problem
from gpu_reference import make_reference
from gpu_timing import Stopwatch, host_microseconds, take_turn_on_host
from heat import Heat, spellings_of
from results import FOLDSMITH, LIMIT, MEMORY_ORDER, GpuLimit, GpuRow, Outcome, Row, peers_for
from step_inputs import StepProblem
from step_reference import StepReference, Traffic
from workloads import Workload


def race_on_gpu(workload: Workload, peers: list[str], stopwatch: Stopwatch, limit: GpuLimit) -> GpuRow:
    problem = make_problem(workload)
    heat, traffic = _prepare(problem)
    first_call_ms = _time_first_call(problem)
    heat.enter(FOLDSMITH, _foldsmith_module(workload))
    if workload.view:
        heat.enter(MEMORY_ORDER)
    for peer in peers_for(workload, peers):
        heat.enter(peer)
    heat.run(stopwatch.take_turn)

    nanoseconds = traffic.read / limit["gigabytes_per_second"] + 2 * traffic.copied / limit["copy_gigabytes_per_second"]
    least = limit["launch_us"] + nanoseconds / 1e3
    heat.row["outcomes"].append(Outcome(entrant=LIMIT, spelling="", status="ok", detail="", median_us=least, samples=0))
    input_bytes = problem.tensor().nbytes
    return {**heat.row, "input_bytes": input_bytes, "traffic_bytes": traffic.total, "first_call_ms": first_call_ms}


def race_on_host(workload: Workload) -> Row:
    """What queueing a cached call costs."""
    heat, _ = _prepare(make_problem(workload))
    heat.enter(FOLDSMITH, _foldsmith_module(workload))
    heat.enter("torch")
    heat.run(take_turn_on_host)
    return heat.row


def _prepare(problem: GpuProblem | StepProblem) -> tuple[Heat, Traffic]:
    if isinstance(problem, StepProblem):
        step_reference = StepReference(problem)
        return Heat(problem, step_reference), step_reference.traffic()
    reference = make_reference(problem)
    moved = sum(x.nbytes for x in problem.tensors()) + reference.output_bytes(problem.values.itemsize)
    return Heat(problem, reference), Traffic(copied=0, read=moved)


def _foldsmith_module(workload: Workload) -> str:
    return FOLDSMITH if workload.table == "steps" else "foldsmith_cuda"


def _time_first_call(problem: TensorProblem) -> float | None:
    # The heat meets any error again, and reports it.
    with contextlib.suppress(Exception):
        *_, build = spellings_of(_foldsmith_module(problem.workload), problem).values()
        return host_microseconds(build().call, 1) / 1e3
    return None
