"""Races one workload: checks every contestant, then times them in interleaved rounds."""

from __future__ import annotations

import importlib
import math
import time
from dataclasses import dataclass, field
from statistics import median

from contestant import Contestant, Spellings, Unsupported
from inputs import Problem
from reference import Reference
from results import FOLDSMITH, LIMIT, PEERS, Outcome, Row
from timing import TURN_SECONDS, cpu_seconds_of_others, take_turn

ROUNDS = 5
# A peer whose best sample is this many times the leading peer's median cannot win, and sits out further rounds.
OUT_OF_REACH = 2.0


@dataclass
class Runner:
    outcome: Outcome
    contestant: Contestant
    samples: list[float] = field(default_factory=list)


def run_heat(problem: Problem, entrants: list[str]) -> Row:
    reference = Reference(problem)
    outcomes: list[Outcome] = []
    runners = []
    for entrant in entrants:
        module = importlib.import_module(f"entrants.{entrant.replace('-', '_')}")
        spellings: Spellings = module.spellings(problem)
        if not spellings:
            outcomes.append(_outcome(entrant, ""))
        for spelling in spellings:
            outcomes.append(_outcome(entrant, spelling))
            if contestant := _qualify(outcomes[-1], spellings, reference):
                runners.append(Runner(outcomes[-1], contestant))

    start, others_at_start = time.perf_counter(), cpu_seconds_of_others()
    _run_rounds(runners)
    others = (cpu_seconds_of_others() - others_at_start) / max(time.perf_counter() - start, TURN_SECONDS)
    traffic = 1 + reference.output_bytes(problem.storage.itemsize) / problem.storage.nbytes
    for runner in runners:
        runner.outcome["median_us"] = median(runner.samples) * (traffic if runner.outcome["entrant"] == LIMIT else 1)
        runner.outcome["samples"] = len(runner.samples)
    workload = problem.workload
    return Row(
        name=workload.name,
        op=workload.op,
        dtype=workload.dtype,
        shape=list(workload.shape),
        axes=list(workload.axes),
        outcomes=outcomes,
        cores_used_by_others=round(max(others, 0), 2),
    )


def _outcome(entrant: str, spelling: str) -> Outcome:
    return Outcome(entrant=entrant, spelling=spelling, status="unsupported", detail="", median_us=None, samples=0)


def _qualify(outcome: Outcome, spellings: Spellings, reference: Reference) -> Contestant | None:
    """Builds a contestant and checks its result, noting in `outcome` how that went."""
    try:
        contestant = spellings[outcome["spelling"]]()
        result = contestant.statistic(contestant.call())
        fault = None if outcome["entrant"] == LIMIT else reference.fault(result, outcome["entrant"] == FOLDSMITH)
    except Exception as error:  # noqa: BLE001 - each library has its own exceptions, and none may end the race.
        outcome["status"] = "unsupported" if isinstance(error, (Unsupported, NotImplementedError)) else "error"
        outcome["detail"] = f"{type(error).__name__}: {error}".splitlines()[0]
        return None
    outcome["status"] = "wrong" if fault else "ok"
    outcome["detail"] = fault or ""
    return None if fault else contestant


def _run_rounds(runners: list[Runner]) -> None:
    peers = [runner for runner in runners if runner.outcome["entrant"] in PEERS]
    for round_number in range(ROUNDS):
        lead = min((median(peer.samples) for peer in peers if peer.samples), default=math.inf)
        # Going back and forth gives nobody the same neighbour or the same end of the round each time.
        for runner in reversed(runners) if round_number % 2 else runners:
            if runner.outcome["entrant"] not in PEERS or min(runner.samples, default=0) <= OUT_OF_REACH * lead:
                runner.samples += take_turn(runner.contestant)
