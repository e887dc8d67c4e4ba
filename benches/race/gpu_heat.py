"""Races one workload on the GPU."""

from __future__ import annotations

import contextlib

from gpu_inputs import GpuProblem, make_problem
from gpu_reference import make_reference
from gpu_timing import Stopwatch, host_microseconds, take_turn_on_host
from heat import Heat, spellings_of
from results import FOLDSMITH, LIMIT, MEMORY_ORDER, GpuLimit, GpuRow, Outcome, Row, peers_for
from workloads import Workload

FOLDSMITH_MODULE = "foldsmith_cuda"


def race_on_gpu(workload: Workload, peers: list[str], stopwatch: Stopwatch, limit: GpuLimit) -> GpuRow:
    problem = make_problem(workload)
    reference = make_reference(problem)
    first_call_ms = _time_first_call(problem)
    heat = Heat(problem, reference)
    heat.enter(FOLDSMITH, FOLDSMITH_MODULE)
    if workload.view:
        heat.enter(MEMORY_ORDER)
    for peer in peers_for(workload, peers):
        heat.enter(peer)
    heat.run(stopwatch.take_turn)

    traffic = sum(x.nbytes for x in problem.tensors()) + reference.output_bytes(problem.values.itemsize)
    least = limit["launch_us"] + traffic / limit["gigabytes_per_second"] / 1e3
    heat.row["outcomes"].append(Outcome(entrant=LIMIT, spelling="", status="ok", detail="", median_us=least, samples=0))
    return {**heat.row, "input_bytes": problem.values.nbytes, "first_call_ms": first_call_ms}


def race_on_host(workload: Workload) -> Row:
    """What queueing a cached call costs."""
    problem = make_problem(workload)
    heat = Heat(problem, make_reference(problem))
    heat.enter(FOLDSMITH, FOLDSMITH_MODULE)
    heat.enter("torch")
    heat.run(take_turn_on_host)
    return heat.row


def _time_first_call(problem: GpuProblem) -> float | None:
    # The heat meets any error again, and reports it.
    with contextlib.suppress(Exception):
        *_, build = spellings_of(FOLDSMITH_MODULE, problem).values()
        return host_microseconds(build().call, 1) / 1e3
    return None
