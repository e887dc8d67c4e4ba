"""Turns the GPU race's results into Markdown, in parts, so that rows can be shown as they finish."""

from __future__ import annotations

from statistics import median

import report
from results import FOLDSMITH, GpuRace, GpuRow


def heading(race: GpuRace) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in race["versions"].items())
    limit = race["limit"]
    method = (
        f"{versions}. Median microseconds per call, by CUDA events, with L2 emptied. The limit is an empty launch"
        f" ({limit['launch_us']:.1f} us) plus the bytes at {limit['gigabytes_per_second']:.0f} GB/s."
        f" A step's writes, and as many reads, move at a copy's {limit['copy_gigabytes_per_second']:.0f} GB/s."
    )
    return "\n".join([f"## {race['gpu']}", "", method])


def last_row(rows: list[GpuRow]) -> str:
    """With its table's head, if it is the first of that table."""
    row, table = rows[-1], rows[-1]["table"]
    lines = [*report.TABLE_HEADS[table], report.table_line(row)]
    if table == "steps":
        own = report.best(row, [FOLDSMITH])
        speed = f"{row['traffic_bytes'] / own[0] / 1e6:.2f}" if own else "-"
        lines = [line + cell for line, cell in zip(lines, (" TB/s |", "---:|", f" {speed} |"))]
    return "\n".join(["", *lines]) if len(rows) == 1 or rows[-2]["table"] != table else lines[-1]


def conclusion(race: GpuRace) -> str:
    rows = race["rows"]
    lines = [
        *report.summary(rows),
        *_totals_against_cub(rows),
        *_first_calls([row for row in rows if row["table"] == "plain"], "kernel"),
        *_first_calls([row for row in rows if row["table"] in ("fused", "own")], "fused kernel"),
        *_first_calls([row for row in rows if row["table"] == "steps"], "step"),
        *map(report.cached_call, race["cached_calls"]),
    ]
    return "\n".join(["", *lines, "", *report.untimed(rows)])


def _totals_against_cub(rows: list[GpuRow]) -> list[str]:
    return [
        f"- {row['name']}, a sum of {row['input_bytes'] / 2**20:.0f} MiB: foldsmith {own[0]:.1f} us,"
        f" CUB {cub[0]:.1f} us ({own[0] / cub[0] - 1:+.1%})."
        for row in rows
        if row["op"] == "sum" and len(row["axes"]) == len(row["shape"])
        if (own := report.best(row, [FOLDSMITH])) and (cub := report.best(row, ["cub"]))
    ]


def _first_calls(rows: list[GpuRow], what: str) -> list[str]:
    times = {row["name"]: row["first_call_ms"] for row in rows if row["first_call_ms"] is not None}
    if not times:
        return []
    worst = max(times, key=times.__getitem__)
    usual = f"**{median(times.values()):.1f} ms** (median of first calls, with the driver's cache off)"
    return [f"- A new {what} is ready in {usual}; worst row {worst}, {times[worst]:.1f} ms."]
