"""Steady-state cycles of instruction sequences, from llvm-mca."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass

from cores import Core
from tools import output_of

Code = tuple[str, ...]

# Each sequence is simulated for two lengths of time. Their difference leaves out filling and draining the pipeline.
SHORT_RUN, LONG_RUN = 4, 12
LEAST_INSTRUCTIONS = 200


@dataclass(frozen=True)
class Timing:
    cycles: float
    throughput_cycles: float
    """What it would take if no instruction waited for another's result."""
    busiest: str
    busiest_cycles: float

    @property
    def is_latency_bound(self) -> bool:
        return self.cycles > 1.1 * max(self.throughput_cycles, self.busiest_cycles)

    @property
    def limit(self) -> str:
        if self.is_latency_bound:
            return "latency"
        return self.busiest if self.busiest_cycles >= 0.95 * self.throughput_cycles else "dispatch"


def simulate(program: str, core: Core, sequences: Iterable[Code]) -> dict[Code, Timing]:
    """Times each sequence as the body of an endless loop."""
    copies = {code: math.ceil(LEAST_INSTRUCTIONS / len(code)) for code in sequences}
    if not copies:
        return {}
    lines = [".intel_syntax noprefix"] if core.triple == "x86_64" else []
    lines.append("anywhere:")
    for code, count in copies.items():
        lines += ["# LLVM-MCA-BEGIN", *code * count, "# LLVM-MCA-END"]
    command = [program, f"-mtriple={core.triple}", f"-mcpu={core.name}", "-json", "-instruction-info=false"]
    short, long = (
        json.loads(output_of([*command, f"-iterations={iterations}"], "\n".join(lines) + "\n"))
        for iterations in (SHORT_RUN, LONG_RUN)
    )

    timings = {}
    for (code, count), before, after in zip(copies.items(), short["CodeRegions"], long["CodeRegions"], strict=True):
        cycles = after["SummaryView"]["TotalCycles"] - before["SummaryView"]["TotalCycles"]
        # The row after the last instruction's holds the totals.
        pressures = after["ResourcePressureView"]["ResourcePressureInfo"]
        totals = (entry for entry in pressures if entry["InstructionIndex"] == len(code) * count)
        busiest = max(totals, key=lambda entry: entry["ResourceUsage"])
        timings[code] = Timing(
            cycles=cycles / (LONG_RUN - SHORT_RUN) / count,
            throughput_cycles=after["SummaryView"]["BlockRThroughput"] / count,
            busiest=long["TargetInfo"]["Resources"][busiest["ResourceIndex"]].split(".")[0],
            busiest_cycles=busiest["ResourceUsage"] / count,
        )
    return timings


def necessary_cycles(program: str, core: Core) -> dict[str, float]:
    """The cycles for each of the core's necessary instructions, among many that are independent."""
    registers = 14 if core.target == "avx2" else 30
    codes = {name: tuple(text.format(n=n) for n in range(registers)) for name, text in core.necessary.items()}
    timings = simulate(program, core, codes.values())
    return {name: timings[code].cycles / registers for name, code in codes.items()}
