"""Models the hot loops of the workload table with llvm-mca, for cores that are not at hand, and prints Markdown.

Exits with 1 if a sum, sumsq or max loop over f32 spills or is under 80% of its core's bound, and with 2 on an error.
"""

import argparse
import csv
import sys
from dataclasses import dataclass
from pathlib import Path

import hot_loops
import mca
from cores import CORES, OTHER_CORES, Core
from listing import count_spills
from tools import ModelError

ROOT = Path(__file__).resolve().parents[2]
LEAST_SHARE = 0.8
ARITHMETIC = {"sum": "add", "sumsq": "fma", "max": "max"}

LEGEND = f"""\
# Hot loops, modelled

Every figure is **modelled** by llvm-mca, with all data in L1. None was measured.

- **Cycles** are for one iteration of the loop, which loads **vectors** of input. **Spills** are its stack accesses.
- The **bound** is one load, or one add, fma or max, for each vector of input, whichever is slower. It allows nothing
  for conversions, NaN handling or a costlier reducer.
- **Alone** is the share of that bound which the loop would reach if it never ended.
- A loop that waits for its own results overlaps with the next block's, which is independent. For those, **in blocks**
  is the share of what really runs: the loop unrolled over a whole block, with its set-up and its fold, repeated.
- Rows in bold are sum, sumsq and max over f32. They must not spill, and one of their shares must reach {LEAST_SHARE:.0%}.
"""


@dataclass(frozen=True)
class Problem:
    name: str
    op: str
    dtype: str

    @property
    def has_goal(self) -> bool:
        return self.dtype == "f32" and self.op in ARITHMETIC


@dataclass(frozen=True)
class Row:
    problem: Problem
    loop: hot_loops.HotLoop
    timing: mca.Timing
    alone: float
    in_blocks: float | None

    @property
    def share(self) -> float:
        return max(self.alone, self.in_blocks or 0)

    @property
    def misses_goal(self) -> bool:
        return self.problem.has_goal and (count_spills(self.loop.alone.code) > 0 or round(self.share, 2) < LEAST_SHARE)


def read_problems() -> list[Problem]:
    # In L2, with long and with short rows, and far beyond it, where the kernels prefetch.
    shapes = ("32x4096:1", "256x480:1", "4096x4096:1", "128x1024:0", "4096x4096:0")
    plain = [Problem(f"{op}:f32:{shape}", op, "f32") for op in ARITHMETIC for shape in shapes]
    with (ROOT / "cli/workloads.csv").open(encoding="utf-8", newline="") as table:
        return plain + [Problem(row["name"], row["op"], row["dtype"]) for row in csv.DictReader(table)]


def model(foldsmith: str, llvm_mca: str, core: Core, problems: list[Problem], rates: dict[str, float]) -> list[Row]:
    loops = [(problem, loop) for problem in problems for loop in hot_loops.find(foldsmith, problem.name, core)]
    timings = mca.simulate(llvm_mca, core, (loop.alone.code for _, loop in loops))
    blocks = {loop: loop.block for _, loop in loops if loop.block and timings[loop.alone.code].is_latency_bound}
    timings |= mca.simulate(llvm_mca, core, (block.code for block in blocks.values()))

    def share(problem: Problem, stretch: hot_loops.Stretch) -> float:
        bound = max(rates["load"], rates[ARITHMETIC.get(problem.op, "add")])
        return bound * stretch.input_bytes * 8 / core.bits / timings[stretch.code].cycles

    rows = []
    for problem, loop in loops:
        in_blocks = share(problem, blocks[loop]) if loop in blocks else None
        rows.append(Row(problem, loop, timings[loop.alone.code], share(problem, loop.alone), in_blocks))
    return rows


def print_table(core: Core, rates: dict[str, float], rows: list[Row]) -> None:
    print(f"## {core.name}: {core.target}, {core.bits} bits (modelled)\n")
    print(f"Cycles for a vector: {', '.join(f'{name} {cycles:.2f}' for name, cycles in rates.items())}.\n")
    print("| Problem | Loop | Vectors | Cycles | Spills | Limited by | Alone | In blocks | Goal |")
    print("|---|---|--:|--:|--:|---|--:|--:|---|")
    for row in rows:
        cells = [
            f"**{row.problem.name}**" if row.problem.has_goal else row.problem.name,
            row.loop.name,
            f"{row.loop.alone.input_bytes * 8 / core.bits:.3g}",
            f"{row.timing.cycles:.1f}",
            str(count_spills(row.loop.alone.code)),
            row.timing.limit,
            f"{row.alone:.0%}",
            "" if row.in_blocks is None else f"{row.in_blocks:.0%}",
            "missed" if row.misses_goal else "met" if row.problem.has_goal else "",
        ]
        print(f"| {' | '.join(cells)} |")
    print()


def print_listings(rows: list[Row]) -> None:
    for row in {row.loop.alone.code: row for row in rows if row.misses_goal}.values():
        timing = row.timing
        print(f"### {row.problem.name} ({row.loop.name}): {row.share:.0%}\n")
        print(f"{timing.cycles:.1f} cycles alone, limited by {timing.limit}.", end=" ")
        print(f"The busiest unit, {timing.busiest}, works for {timing.busiest_cycles:.1f}.\n")
        print("```asm", *row.loop.alone.code, "```\n", sep="\n")


def main() -> int:
    cores = {core.name: core for core in CORES + OTHER_CORES}
    problems = {problem.name: problem for problem in read_problems()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", type=str.lower, help="rows of the table to model (default: all)")
    parser.add_argument("--core", action="append", type=str.lower, choices=cores, help="default: all but znver3")
    parser.add_argument("--foldsmith", default=str(ROOT / "target/debug/foldsmith"), help="default: `cargo build`'s")
    parser.add_argument("--llvm-mca", default="llvm-mca-19", help="version 19 or later (default: %(default)s)")
    parser.add_argument("--goals", action="store_true", help="only sum, sumsq and max over f32")
    parser.add_argument("--listings", action="store_true", help="show each loop that misses its goal")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.problems if name not in problems]:
        parser.error(f"unknown problem {unknown[0]!r}; choose from {', '.join(problems)}")
    chosen = [problems[name] for name in arguments.problems or problems]
    chosen = [problem for problem in chosen if problem.has_goal or not arguments.goals]
    if not chosen:
        parser.error("none of those problems has a goal")

    print(LEGEND)
    missed = 0
    for core in [cores[name] for name in arguments.core] if arguments.core else CORES:
        rates = mca.necessary_cycles(arguments.llvm_mca, core)
        rows = model(arguments.foldsmith, arguments.llvm_mca, core, chosen, rates)
        print_table(core, rates, rows)
        if arguments.listings:
            print_listings(rows)
        missed += sum(row.misses_goal for row in rows)
    print(f"Loops that miss their goal: {missed}.")
    return 1 if missed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ModelError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
