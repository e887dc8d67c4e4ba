"""Draws a race as SVG: for each workload, foldsmith and the best peer as shares of the limit."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from errors import RaceError
from report import best
from results import FOLDSMITH, LIMIT, PEERS, Row

WIDTH, HEIGHT = 880, 290
LEFT, TOP, BASE = 64, 36, 200
HIGHEST_SHARE = 1.2
SERIES = (("foldsmith", [FOLDSMITH], "#1f6feb"), ("best peer", list(PEERS), "#b1b8c0"))


def draw(rows: Sequence[Row], title: str, path: Path) -> None:
    limits = [(row, limit[0]) for row in rows if row["table"] == "plain" and (limit := best(row, [LIMIT]))]
    if not limits:
        raise RaceError(f"no row of the plain table was raced, so {path} was not drawn")
    style = "font: 11px sans-serif; fill: #24292f"
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {HEIGHT}", style=style)
    _add(svg, "rect", width=WIDTH, height=HEIGHT, fill="white")
    _add(svg, "text", x=LEFT, y=18).text = f"Speed as a share of the read limit. {title}"
    for share, label in ((0, "0"), (0.5, "50%"), (1, "limit")):
        _add(svg, "path", d=f"M{LEFT} {_level(share):.1f}H{WIDTH}", stroke="#cf222e" if share == 1 else "#d8dee4")
        _add(svg, "text", x=LEFT - 6, y=_level(share) + 4, text_anchor="end").text = label

    slot = (WIDTH - LEFT) / max(len(limits), 1)
    for side, (name, entrants, colour) in enumerate(SERIES):
        _add(svg, "rect", x=WIDTH - 170 + 85 * side, y=9, width=10, height=10, fill=colour)
        _add(svg, "text", x=WIDTH - 156 + 85 * side, y=18).text = name
        for number, (row, limit_us) in enumerate(limits):
            if time := best(row, entrants):
                x, top = LEFT + slot * (number + 0.1 + 0.4 * side), _level(limit_us / time[0])
                _add(svg, "rect", x=x, y=top, width=0.4 * slot, height=BASE - top, fill=colour)
    for number, (row, _) in enumerate(limits):
        place = f"translate({LEFT + slot * (number + 0.6):.1f} {BASE + 10}) rotate(-50)"
        _add(svg, "text", transform=place, text_anchor="end").text = row["name"]
    ElementTree(svg).write(path, encoding="utf-8")


def _level(share: float) -> float:
    return BASE - (BASE - TOP) * min(share / HIGHEST_SHARE, 1)


def _add(parent: Element, tag: str, **attributes: float | str) -> Element:
    texts = {name: f"{value:.1f}" if isinstance(value, float) else str(value) for name, value in attributes.items()}
    return SubElement(parent, tag, {name.replace("_", "-"): text for name, text in texts.items()})
