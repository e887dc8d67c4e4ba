"""Races the installed foldsmith on an NVIDIA GPU against PyTorch, CuPy, CUB and the memory limit."""

from __future__ import annotations

import argparse
import json
import os
import sys

import foldsmith
import torch

import chart
import gpu_report
import options
import sweep_report
from errors import RaceError, run_as_command
from gpu_heat import race_on_gpu, race_on_host
from gpu_precompile import configure_torch_compile, precompile
from gpu_timing import Stopwatch
from results import GPU_PEERS, SWEEP_PEERS, GpuRace, foldsmith_faults
from workloads import Workload, parse_problem

SHAPE_COLUMN = "gpu_shape"
# The longer one takes scratch and a second launch. Neither is in the table, whose first calls must compile.
CACHED_CALLS = [Workload(f"cached_call_{length}", "sum", "f32", (length,), (0,)) for length in (64, 10**6)]


def parse_arguments() -> argparse.Namespace:
    parser = options.common_parser(__doc__, GPU_PEERS, SHAPE_COLUMN)
    parser.add_argument(
        "problems",
        nargs="*",
        metavar="OP:DTYPE:SHAPE:AXES",
        help="such as sum:f32:64x56x56:1,2; raced in place of the table, or after the rows of --only",
    )
    return parser.parse_args()


def versions(peers: list[str]) -> dict[str, str]:
    found = {"foldsmith": foldsmith.__version__, "PyTorch": str(torch.__version__)}
    if {"cupy", "cub"} & set(peers):
        try:
            import cupy
        except ImportError as error:
            print(f"warning: CuPy cannot be imported: {error}", file=sys.stderr)
        else:
            found["CuPy"] = cupy.__version__
    return found


def main() -> None:
    arguments = parse_arguments()
    problems = [parse_problem(text) for text in arguments.problems]
    table = options.chosen_workloads(arguments, SHAPE_COLUMN) if arguments.only or not problems else []
    workloads, peers = table + problems, options.chosen_peers(arguments, GPU_PEERS)
    options.require_writable(arguments.json, arguments.chart)
    # The driver reads the first when it starts, and CuPy the second when it is imported.
    os.environ.update(CUDA_CACHE_DISABLE="1", CUPY_ACCELERATORS="cub")
    if not torch.cuda.is_available():
        raise RaceError("PyTorch finds no NVIDIA GPU")
    is_sweep = arguments.sweep is not None
    peers = [peer for peer in peers if peer in SWEEP_PEERS or not is_sweep]
    precompile(workloads, peers)
    if "torch-compile" in peers:
        configure_torch_compile()

    stopwatch = Stopwatch()
    race = GpuRace(
        gpu=torch.cuda.get_device_name(),
        versions=versions(peers),
        limit=stopwatch.measure_limit(),
        cached_calls=[race_on_host(workload) for workload in CACHED_CALLS],
        rows=[],
    )
    print(gpu_report.heading(race), flush=True)
    for workload in workloads:
        try:
            race["rows"].append(race_on_gpu(workload, peers, stopwatch, race["limit"]))
        except RuntimeError as error:
            # No room for the input, or a fault that has left the GPU unusable.
            print(gpu_report.conclusion(race), flush=True)
            raise RaceError(f"cannot set up {workload.name}: {error}") from None
        print(sweep_report.table_line(race["rows"][-1]) if is_sweep else gpu_report.last_row(race["rows"]), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(race, indent=1) + "\n")
    print(sweep_report.markdown("", race["rows"]) if is_sweep else gpu_report.conclusion(race), flush=True)
    if arguments.chart:
        chart.draw(race["rows"], f"{race['gpu']}.", arguments.chart)
    if faults := foldsmith_faults([*race["rows"], *race["cached_calls"]]):
        raise RaceError("\n  ".join(["foldsmith failed on", *(f"{name}: {detail}" for name, detail in faults)]))


if __name__ == "__main__":
    run_as_command(main)
