"""Reads a kernel's disassembly."""

import re

from mca import Code

BRANCH = re.compile(r"(j\w+ |b |b\.\w+ |[ct]bn?z .*, )#?(0x[0-9a-f]+|\d+)")
STACK = re.compile(r"\[r?sp\b")


class Listing:
    def __init__(self, text: str) -> None:
        rows = [line.split(maxsplit=1) for line in text.strip().splitlines()]
        index_of = {int(address, 16): at for at, (address, _) in enumerate(rows)}
        self.instructions = [" ".join(instruction.split()) for _, instruction in rows]
        self.branches: dict[int, int] = {}
        for at, instruction in enumerate(self.instructions):
            if found := BRANCH.fullmatch(instruction):
                self.branches[at] = index_of[int(found[2], 0)]
                self.instructions[at] = f"{found[1]}anywhere"  # llvm-mca follows no branch

    def trace(self, last: int, decisions: list[bool]) -> Code:
        """One iteration of the loop that ends at `last`, given whether each branch on the way is taken."""
        taken = iter(decisions)
        path = []
        at = self.branches[last]
        while at < last:
            path.append(self.instructions[at])
            at = self.branches[at] if at in self.branches and next(taken) else at + 1
        return (*path, self.instructions[last])


def count_spills(code: Code) -> int:
    """Loads and stores on the stack, of vectors and integers alike."""
    return sum(STACK.search(instruction) is not None for instruction in code)
