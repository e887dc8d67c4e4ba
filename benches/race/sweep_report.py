"""Turns a sweep's results into Markdown: how the ratios are spread, and the worst of them."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import geometric_mean, median

from report import best, untimed
from results import FOLDSMITH, MEMORY_ORDER, PEERS, Row

CLIFF = 0.5
TABLE_HEAD = (
    "| Name | Problem | View | foldsmith us | Best peer us | Best peer | Ratio | In memory order |",
    "|---|---|---|---:|---:|---|---:|---:|",
)


def ratio(row: Row, own_entrants: Sequence[str] = (FOLDSMITH,)) -> float | None:
    own, peer = best(row, own_entrants), best(row, PEERS)
    return peer[0] / own[0] if own and peer else None


def markdown(heading: str, rows: Sequence[Row]) -> str:
    timed = sorted((row for row in rows if ratio(row)), key=lambda row: ratio(row) or 0)
    summary = [
        f"{len(timed)} of {len(rows)} problems have a time for foldsmith and for a peer.\n",
        *_spread("In logical order", [ratio(row) or 0 for row in timed]),
        *_spread("In the faster order", [ratio(row, [FOLDSMITH, MEMORY_ORDER]) or 0 for row in timed]),
    ]
    worst = [*TABLE_HEAD, *map(table_line, timed[: max(len(timed) // 10, 1)])]
    faults = [line for line in untimed(rows) if "has no operator" not in line]
    return "\n\n".join([heading, "\n".join(summary), "The worst tenth:", "\n".join(worst), "\n".join(faults)])


def _spread(title: str, ratios: list[float]) -> list[str]:
    if not ratios:
        return []
    level, cliffs = sum(ratio >= 1 for ratio in ratios) / len(ratios), sum(ratio < CLIFF for ratio in ratios)
    spread = f"the worst is at {min(ratios):.2f}x, the median at {median(ratios):.2f}x"
    mean = f"the geometric mean at {geometric_mean(ratios):.2f}x"
    return [f"- {title}, **{level:.1%}** match the best peer and {cliffs} are under {CLIFF}x; {spread} and {mean}."]


def table_line(row: Row) -> str:
    own, peer = best(row, [FOLDSMITH]), best(row, PEERS)
    cells = [
        row["name"],
        f"{row['op']}:{row['dtype']}:{'x'.join(map(str, row['shape']))}:{','.join(map(str, row['axes']))}",
        row["view"],
        f"{own[0]:.1f}" if own else "FAILED",
        *((f"{peer[0]:.1f}", PEERS[peer[1]]) if peer else "--"),
        *(f"{found:.2f}x" if found else "-" for found in (ratio(row), ratio(row, [MEMORY_ORDER]))),
    ]
    return f"| {' | '.join(cells)} |"
