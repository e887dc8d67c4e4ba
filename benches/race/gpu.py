"""Races the installed foldsmith on an NVIDIA GPU against PyTorch, CuPy, CUB, Liger-Kernel and the memory limit."""

from __future__ import annotations

import argparse
import json
import os

import chart
import gpu_report
import options
import sweep_report
from errors import RaceError, run_as_command
from gpu_process import GpuProcess
from results import GPU_PEERS, foldsmith_faults, peers_for
from workloads import parse_problem

SHAPE_COLUMN = "gpu_shape"


def parse_arguments() -> argparse.Namespace:
    parser = options.common_parser(__doc__, GPU_PEERS, SHAPE_COLUMN)
    parser.add_argument(
        "problems",
        nargs="*",
        metavar="OP:DTYPE:SHAPE:AXES",
        help="such as sum:f32:64x56x56:1,2; raced in place of the table, or after the rows of --only",
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    problems = [parse_problem(text) for text in arguments.problems]
    table = options.chosen_workloads(arguments, SHAPE_COLUMN) if arguments.only or not problems else []
    workloads, peers = table + problems, options.chosen_peers(arguments, GPU_PEERS)
    options.require_writable(arguments.json, arguments.chart)
    # The driver reads the first when it starts, and CuPy the second when it is imported.
    os.environ.update(CUDA_CACHE_DISABLE="1", CUPY_ACCELERATORS="cub")
    is_sweep = arguments.sweep is not None
    peers = [peer for peer in peers if any(peer in peers_for(workload, peers) for workload in workloads)]

    process = GpuProcess(peers)
    race = process.start_race(workloads)
    print(gpu_report.heading(race), flush=True)
    for workload in workloads:
        race["rows"].append(process.race(workload, race["limit"]))
        print(sweep_report.table_line(race["rows"][-1]) if is_sweep else gpu_report.last_row(race["rows"]), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(race, indent=1) + "\n")
    process.close()
    print(sweep_report.markdown("", race["rows"]) if is_sweep else gpu_report.conclusion(race), flush=True)
    if arguments.chart:
        chart.draw(race["rows"], f"{race['gpu']}.", arguments.chart)
    if faults := foldsmith_faults([*race["rows"], *race["cached_calls"]]):
        raise RaceError("\n  ".join(["foldsmith failed on", *(f"{name}: {detail}" for name, detail in faults)]))


if __name__ == "__main__":
    run_as_command(main)
