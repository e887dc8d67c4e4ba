"""The sparse race's results, and their Markdown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

import report
from results import FOLDSMITH, LIMIT, PEERS, Row

# foldsmith without a kept analysis: on plain offsets, and on those with a status word.
CHECKED, UNANALYSED = "foldsmith on offsets", "foldsmith unanalysed"
OWN_ENTRANTS = (FOLDSMITH, CHECKED, UNANALYSED)


class SparseRow(Row):
    analysis_us: float | None


@dataclass(frozen=True)
class SparseTable:
    title: str
    entrants: Sequence[str]

    def head(self) -> str:
        times = [f"{PEERS.get(entrant, entrant)} us" for entrant in self.entrants]
        titles = [self.title, "Rows", "Entries", *times, "Ratio", "Share of limit", "Analysis us", "Analysis in calls"]
        return f"| {' | '.join(titles)} |\n|---|{'---:|' * (len(titles) - 1)}"

    def line(self, row: SparseRow) -> str:
        own, analysis = _time(row, [FOLDSMITH]), row["analysis_us"]
        cells = [
            row["name"],
            *(f"{count:,}" for count in row["shape"]),
            *(_time_cell(row, entrant) for entrant in self.entrants),
            _quotient(_time(row, list(PEERS)), own, "{:.2f}x"),
            _quotient(_time(row, [LIMIT]), own, "{:.0%}"),
            _quotient(analysis, 1, "{:.0f}"),
            _quotient(analysis, own, "{:.1f}"),
        ]
        return f"| {' | '.join(cells)} |"

    def conclusion(self, rows: Sequence[SparseRow]) -> str:
        lines = report.summary(rows)
        for entrant in (CHECKED, UNANALYSED):
            pairs = {row["name"]: (_time(row, list(PEERS)), _time(row, [entrant])) for row in rows}
            if ratios := {name: peer / own for name, (peer, own) in pairs.items() if peer and own}:
                lines.append(
                    _mean_line(f"{entrant}, against the best peer", ratios, min(ratios, key=ratios.__getitem__))
                )
        pairs = {row["name"]: (row["analysis_us"], _time(row, [FOLDSMITH])) for row in rows}
        if costs := {name: analysis / own for name, (analysis, own) in pairs.items() if analysis and own}:
            lines.append(_mean_line("Analysis, against a call", costs, max(costs, key=costs.__getitem__)))
        return "\n".join(["", *lines, "", *report.untimed(rows), ""])


def _mean_line(title: str, ratios: dict[str, float], worst: str) -> str:
    mean = f"**{geometric_mean(ratios.values()):.2f}x** in geometric mean ({len(ratios)} rows)"
    return f"- {title}: {mean}; worst row {worst}, {ratios[worst]:.2f}x."


def _time(row: Row, entrants: Sequence[str]) -> float | None:
    found = report.best(row, entrants)
    return found[0] if found else None


def _time_cell(row: Row, entrant: str) -> str:
    if time := _time(row, [entrant]):
        return f"{time:.1f}"
    statuses = {outcome["status"] for outcome in row["outcomes"] if outcome["entrant"] == entrant}
    return "FAILED" if statuses & {"wrong", "error"} else "-"


def _quotient(above: float | None, below: float | None, style: str) -> str:
    return style.format(above / below) if above and below else "-"
