"""Finds the loops in which a problem spends its time."""

import json
import re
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
        if loop := _hottest(program, walk):
            name = f"{walk}, pass {number}" if len(passes) > 1 else walk
            parent = None if program.stores(loop) else program.parent(loop)
            block = _stretch(program, listing, parent, loop) if parent else None
            loops.append(HotLoop(name, _stretch(program, listing, loop, loop), block))
    if not loops:
        raise ModelError(f"{problem} on {core.target}: no loop loads input")
    return loops


def _kernels(text: str) -> dict[str, str]:
    _, *parts = re.split(r"^(kernel \d+, \w+):$", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _hottest(program: Program, walk: str) -> Loop | None:
    """The innermost loop that loads the most input. Along rows that is the one for several streams, if there is one."""
    loops = list(program.innermost_input_loops())
    if walk == "along":
        loops = [loop for loop in loops if program.parent(loop) == program.parent(loops[0])]
    return max(loops, key=program.input_bytes, default=None)


def _stretch(program: Program, listing: Listing, outer: Loop, hot: Loop) -> Stretch:
    decisions, input_bytes = program.trace(outer, hot)
    last = dict(zip(program.branches, listing.branches, strict=True))[outer.last]
    return Stretch(listing.trace(last, decisions), input_bytes)
