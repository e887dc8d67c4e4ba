"""Reads a kernel's IR, which says what its machine code does not: which loads are input, and how often loops run."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

INPUT_POINTER = "argument 9"  # jit/src/loops/arguments.rs
ROWS_IN_A_SWEEP = 8  # STREAMS in balancer/src/tuning.rs

BRANCH = re.compile(r"if (i\d+) (\w+) (-?\d+) goto (L\d+)")
INTEGER = re.compile(r"(i\d+) = (\S+) ?(.*)")
LOAD = re.compile(r"= (load\w*)\.(?:[a-z]+(\d+)|bool)x(\d+) \[(i\d+)")
OPERATIONS: dict[str, Callable[..., int]] = {
    "move": int,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "shiftleft": operator.lshift,
    "shiftright": operator.rshift,
    "min": min,
    "max": max,
}


@dataclass(frozen=True)
class Loop:
    """The lines of its label and of its branch back."""

    first: int
    last: int

    def holds(self, other: "Loop") -> bool:
        return self.first < other.first and other.last < self.last


class Program:
    def __init__(self, text: str) -> None:
        self.lines = [line.strip() for line in text.strip().splitlines()]
        labels = {line[:-1]: at for at, line in enumerate(self.lines) if line.endswith(":")}
        self.branches = {at: labels[found[4]] for at, line in enumerate(self.lines) if (found := BRANCH.match(line))}
        self.loops = [Loop(to, at) for at, to in self.branches.items() if to < at]
        self._input_bytes = self._find_input_loads()

    def _find_input_loads(self) -> list[int]:
        pointers: set[str] = set()
        sizes = []
        for line in self.lines:
            if (found := INTEGER.match(line)) and (
                line.endswith(f"= {INPUT_POINTER}") or pointers.intersection(found[3].split(", "))
            ):
                pointers.add(found[1])
            if (load := LOAD.search(line)) and load[4] in pointers:
                lanes = 1 if load[1] in ("load_lane", "load_splat") else int(load[3])
                sizes.append(int(load[2] or 8) // 8 * lanes)
            else:
                sizes.append(0)
        return sizes

    def input_bytes(self, loop: Loop) -> int:
        return sum(self._input_bytes[loop.first : loop.last])

    def innermost_input_loops(self) -> list[Loop]:
        loops = [loop for loop in self.loops if self.input_bytes(loop)]
        return [loop for loop in loops if not any(map(loop.holds, loops))]

    def parent(self, loop: Loop) -> Loop | None:
        return next((outer for outer in self.loops if outer.holds(loop)), None)

    def stores(self, loop: Loop) -> bool:
        return any(line.startswith("store") for line in self.lines[loop.first : loop.last])

    def trace(self, outer: Loop, hot: Loop) -> tuple[list[bool], int]:
        """Whether each branch is taken in one iteration of `outer` over whole blocks, and the bytes of input read.

        A length that is capped is at its cap. Where a branch still depends on an argument, the path leads through
        `hot` and around all else, and `hot` runs once for each row of a sweep.
        """
        values: dict[str, int | None] = {}
        decisions, read, rounds = [], 0, 0
        at = outer.first
        while at < outer.last:
            read += self._input_bytes[at]
            if found := INTEGER.match(self.lines[at]):
                values[found[1]] = _evaluate(found[2], found[3].split(", "), values)
            elif found := BRANCH.match(self.lines[at]):
                value, to = values.get(found[1]), self.branches[at]
                if value is not None:
                    taken = getattr(operator, found[2])(value, int(found[3]))
                elif at == hot.last:
                    rounds += 1
                    taken = rounds < ROWS_IN_A_SWEEP
                else:
                    taken = to > at and not at < hot.first < to
                decisions.append(taken)
                at = to if taken else at
            at += 1
        return decisions, read


def _evaluate(operation: str, operands: list[str], values: dict[str, int | None]) -> int | None:
    if operands == [""]:
        return int(operation)
    if operation not in OPERATIONS:
        return None
    known = [value for word in operands if (value := values.get(word) if word[0] == "i" else int(word)) is not None]
    if operation == "min" and known:
        return min(known)
    return OPERATIONS[operation](*known) if len(known) == len(operands) else None
