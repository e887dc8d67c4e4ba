"""Finds the loops in which a problem spends its time."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from cores import Core
from ir import Loop, Program
from listing import Listing
from mca import Code
from tools import ModelError, output_of


@dataclass(frozen=True)
class Stretch:
    """The instructions that one iteration executes."""

    code: Code
    input_bytes: int


@dataclass(frozen=True)
class HotLoop:
    name: str
    alone: Stretch
    block: Stretch | None
    """If the loop folds in registers: all its iterations for a block, with their set-up and the fold after them."""


def find(foldsmith: str, problem: str, core: Core) -> list[HotLoop]:
    command = [foldsmith, "explain", problem, "--target", core.target, "--threads", "1", "--json"]
    explained = json.loads(output_of(command, variables={"FOLDSMITH_SVE_BITS": str(core.bits)}))
    programs, listings = _kernels(explained["ir"]), _kernels(explained["disassembly"])
    walk = re.findall(r"reduce d\d+: (\w+)", explained["plan"])[0]

    # Kernels after the first merge or store read states, not input. A direct walk has only one kernel.
    passes: list[str] = []
    for title in programs:
        if title.endswith(("merge", "store")):
            break
        if title.endswith("fold") or not passes:
            passes.append(title)

    loops = []
    for number, title in enumerate(passes, 1):
        program, listing = Program(programs[title]), Listing(listings[title])
        if len(program.branches) != len(listing.branches):
            raise ModelError(f"{problem} on {core.target}, {title}: the IR's branches are not the machine code's")
        for rows, loop in _hottest(program, walk):
            name = ", ".join(filter(None, [walk, f"pass {number}" if len(passes) > 1 else "", rows]))
            parent = None if program.stores(loop) else program.parent(loop)
            block = _stretch(program, listing, parent, loop) if parent else None
            loops.append(HotLoop(name, _stretch(program, listing, loop, loop), block))
    if not loops:
        raise ModelError(f"{problem} on {core.target}: no loop loads input")
    return loops


def _kernels(text: str) -> dict[str, str]:
    _, *parts = re.split(r"^(kernel \d+, \w+):$", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _hottest(program: Program, walk: str) -> Iterator[tuple[str, Loop]]:
    """The innermost loop that loads the most input. Along rows, long ones have a loop of their own, which is first."""
    groups: dict[Loop | None, list[Loop]] = {}
    for loop in program.innermost_input_loops():
        groups.setdefault(program.parent(loop) if walk == "along" else None, []).append(loop)
    for position, group in enumerate(groups.values()):
        rows = "" if len(groups) == 1 else "short rows" if position else "long rows"
        yield rows, max(group, key=program.input_bytes)


def _stretch(program: Program, listing: Listing, outer: Loop, hot: Loop) -> Stretch:
    decisions, input_bytes = program.trace(outer, hot)
    last = dict(zip(program.branches, listing.branches, strict=True))[outer.last]
    return Stretch(listing.trace(last, decisions), input_bytes)
