"""Races one workload on any device: checks every contestant, then times them in interleaved rounds."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Protocol

from contestant import Contestant, Spellings, TensorProblem, Unsupported
from results import FOLDSMITH, LIMIT, PEERS, Outcome, empty_row

ROUNDS = 5
# For the sweeps and a model's steps, which have many rows.
SHORT_ROUNDS = 3
# A peer whose best sample is this many times the leading peer's median cannot win, and sits out further rounds.
OUT_OF_REACH = 2.0


class Judge(Protocol):
    def fault(self, result: Any, strict: bool) -> str | None: ...


@dataclass
class Runner:
    outcome: Outcome
    contestant: Contestant
    samples: list[float] = field(default_factory=list)


def spellings_of(entrant: str, problem: TensorProblem) -> Spellings:
    package = "entrants.steps" if problem.workload.table == "steps" else "entrants"
    spellings: Spellings = importlib.import_module(f"{package}.{entrant.replace('-', '_')}").spellings(problem)
    return spellings


class Heat:
    def __init__(self, problem: TensorProblem, reference: Judge) -> None:
        self._problem, self._reference = problem, reference
        self._runners: list[Runner] = []
        self.row = empty_row(problem.workload)

    def enter(self, entrant: str, module: str | None = None) -> None:
        self.admit(entrant, lambda: spellings_of(module or entrant, self._problem))

    def admit(self, entrant: str, find_spellings: Callable[[], Spellings]) -> None:
        """Builds an entrant's contestants, and admits those whose result is right."""
        try:
            spellings = find_spellings()
        except BaseException as error:  # noqa: BLE001 - each library has its own exceptions, and none may end the race.
            _note(self._add_outcome(entrant, ""), error)
            return
        if not spellings:
            self._add_outcome(entrant, "")
        for spelling, build in spellings.items():
            outcome = self._add_outcome(entrant, spelling)
            try:
                self._qualify(outcome, build())
            except BaseException as error:  # noqa: BLE001 - as above.
                _note(outcome, error)

    def run(self, take_turn: Callable[[Contestant], list[float]]) -> None:
        """Fills in the row's times. A turn gives samples in microseconds."""
        peers = [runner for runner in self._runners if runner.outcome["entrant"] in PEERS]
        workload = self._problem.workload
        for round_number in range(SHORT_ROUNDS if workload.view or workload.table == "steps" else ROUNDS):
            lead = min((median(peer.samples) for peer in peers if peer.samples), default=math.inf)
            # Going back and forth gives nobody the same neighbour or the same end of the round each time.
            for runner in reversed(self._runners) if round_number % 2 else self._runners:
                in_reach = min(runner.samples, default=0) <= OUT_OF_REACH * lead
                if runner.outcome["status"] == "ok" and (in_reach or runner.outcome["entrant"] not in PEERS):
                    try:
                        runner.samples += take_turn(runner.contestant)
                    except BaseException as error:  # noqa: BLE001 - as above.
                        _note(runner.outcome, error)
                        runner.samples.clear()
        for runner in self._runners:
            runner.outcome["median_us"] = median(runner.samples) if runner.samples else None
            runner.outcome["samples"] = len(runner.samples)

    def _add_outcome(self, entrant: str, name: str) -> Outcome:
        outcome = Outcome(entrant=entrant, spelling=name, status="unsupported", detail="", median_us=None, samples=0)
        self.row["outcomes"].append(outcome)
        return outcome

    def _qualify(self, outcome: Outcome, contestant: Contestant) -> None:
        result, entrant = contestant.statistic(contestant.call()), outcome["entrant"]
        fault = None if entrant == LIMIT else self._reference.fault(result, strict=entrant.startswith(FOLDSMITH))
        outcome["status"] = "wrong" if fault else "ok"
        outcome["detail"] = fault or ""
        if not fault:
            self._runners.append(Runner(outcome, contestant))


def _note(outcome: Outcome, error: BaseException) -> None:
    """A panic in Rust is no `Exception`, and is noted too."""
    if isinstance(error, KeyboardInterrupt):
        raise error
    outcome["status"] = "unsupported" if isinstance(error, (Unsupported, NotImplementedError)) else "error"
    outcome["detail"] = f"{type(error).__name__}: {error}".splitlines()[0]
