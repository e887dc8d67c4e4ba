"""Turns a race's results into Markdown."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from statistics import geometric_mean

from results import BUILT_IN, FOLDSMITH, LIMIT, OWN_REDUCER, PEERS, CpuRow, Race, Row
from workloads import Table

DISTURBING_CORES = 0.25
TABLE_HEAD = (
    "| Workload | foldsmith us | Best peer us | Best peer | Ratio | Limit us | Share of limit |",
    "|---|---:|---:|---|---:|---:|---:|",
)
TABLE_HEADS: dict[Table, tuple[str, ...]] = {
    "plain": TABLE_HEAD,
    "fused": (TABLE_HEAD[0].replace("Workload", "Fused workload"), TABLE_HEAD[1]),
    "steps": (TABLE_HEAD[0].replace("Workload", "Step"), TABLE_HEAD[1]),
    "own": ("| Own reducer | Built-in us | Reducer us | Difference |", "|---|---:|---:|---:|"),
}


def heading(race: Race) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in race["versions"].items())
    return f"## {thread_phrase(race['threads'])}\n\n{race['cpu']}. {versions}. Median microseconds per call."


def markdown(race: Race) -> str:
    sections = [
        heading(race),
        *("\n".join([*TABLE_HEADS[table], *map(table_line, rows)]) for table, rows in by_table(race["rows"]).items()),
        "\n".join([*summary(race["rows"]), *_disturbed(race["rows"]), cached_call(race["cached_call"])]),
        "\n".join(untimed(race["rows"])),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def thread_phrase(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def by_table(rows: Sequence[Row]) -> dict[Table, list[Row]]:
    return {table: found for table in TABLE_HEADS if (found := [row for row in rows if row["table"] == table])}


def _own_reducer_line(row: Row) -> str:
    times = {outcome["spelling"]: outcome["median_us"] for outcome in row["outcomes"]}
    built_in, own = times.get(BUILT_IN), times.get(OWN_REDUCER)
    cells = [row["name"], *(f"{time:.2f}" if time else "FAILED" for time in (built_in, own))]
    return f"| {' | '.join(cells)} | {f'{own / built_in - 1:+.1%}' if own and built_in else '-'} |"


def table_line(row: Row) -> str:
    if row["table"] == "own":
        return _own_reducer_line(row)
    own, peer, limit = best(row, [FOLDSMITH]), best(row, PEERS), best(row, [LIMIT])
    cells = [
        row["name"],
        f"{own[0]:.1f}" if own else "FAILED",
        f"{peer[0]:.1f}" if peer else "-",
        PEERS[peer[1]] if peer else "-",
        f"{peer[0] / own[0]:.2f}x" if own and peer else "-",
        f"{limit[0]:.1f}" if limit else "-",
        f"{limit[0] / own[0]:.0%}" if own and limit else "-",
    ]
    return f"| {' | '.join(cells)} |"


def best(row: Row, entrants: Collection[str]) -> tuple[float, str] | None:
    """The shortest time among these entrants, and whose it is."""
    times = [
        (outcome["median_us"], outcome["entrant"])
        for outcome in row["outcomes"]
        if outcome["entrant"] in entrants and outcome["median_us"] is not None
    ]
    return min(times, default=None)


def summary(rows: Sequence[Row]) -> list[str]:
    tables = by_table(rows)
    titles: dict[Table, str] = {"plain": "", "fused": " of the fused table", "steps": " of the steps"}
    return [line for table, whose in titles.items() for line in _means(tables.get(table, []), whose)]


def _means(rows: Sequence[Row], whose: str) -> list[str]:
    lines = []
    for title, rivals, style in (("Against the best peer", PEERS, "{:.2f}x"), ("Share of limit", [LIMIT], "{:.0%}")):
        pairs = {row["name"]: (best(row, rivals), best(row, [FOLDSMITH])) for row in rows}
        ratios = {name: rival[0] / own[0] for name, (rival, own) in pairs.items() if rival and own}
        if ratios:
            worst = min(ratios, key=ratios.__getitem__)
            lines.append(
                f"- {title}: **{style.format(geometric_mean(ratios.values()))}** in geometric mean{whose}"
                f" ({len(ratios)} of {len(rows)} rows); worst row {worst}, {style.format(ratios[worst])}."
            )
    return lines


def _disturbed(rows: list[CpuRow]) -> list[str]:
    names = [row["name"] for row in rows if row["cores_used_by_others"] > DISTURBING_CORES]
    return [f"- **Other programs were busy** while these rows were timed: {', '.join(names)}."] if names else []


def cached_call(row: Row) -> str:
    times = [
        f"{PEERS.get(entrant, entrant)} {time[0]:.2f} us"
        for entrant in (FOLDSMITH, *PEERS)
        if (time := best(row, [entrant]))
    ]
    return f"- A cached call from Python, summing {row['shape'][0]} f32: {', '.join(times) or 'FAILED'}."


def untimed(rows: Sequence[Row]) -> list[str]:
    """Every wrong result and error, and the rows where a peer had nothing to enter."""
    faults = []
    absences: dict[str, list[str]] = {}
    for row in rows:
        for outcome in row["outcomes"]:
            if outcome["status"] in ("wrong", "error"):
                who = f"{PEERS.get(outcome['entrant'], outcome['entrant'])} ({outcome['spelling']})"
                faults.append(f"- {row['name']}, {who}, {outcome['status']}: {outcome['detail']}")
        for peer, title in PEERS.items():
            if {outcome["status"] for outcome in row["outcomes"] if outcome["entrant"] == peer} == {"unsupported"}:
                absences.setdefault(title, []).append(row["name"])
    lines = faults + [f"- {title} has no operator for {', '.join(names)}." for title, names in absences.items()]
    return ["Not timed:", "", *lines] if lines else []
