"""Races foldsmith against PyTorch, NumPy, ONNX Runtime, oneDNN and the read limit, installing them as needed."""

from __future__ import annotations

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import chart
import environment
import options
import report
import sweep_report
from errors import RaceError, run_as_command
from results import CPU_PEERS, Job, Race, foldsmith_faults

SHAPE_COLUMN = "cpu_shape"


def parse_arguments() -> argparse.Namespace:
    parser = options.common_parser(__doc__, CPU_PEERS, SHAPE_COLUMN)
    parser.add_argument("--threads", type=thread_counts, default=[1, 2], metavar="N,...", help="default: 1,2")
    parser.add_argument("--skip-build", action="store_true", help="race the foldsmith that is already installed")
    return parser.parse_args()


def thread_counts(text: str) -> list[int]:
    words = options.names(text)
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of positive numbers, such as 1,2")
    return [int(word) for word in words]


def plan_jobs(arguments: argparse.Namespace) -> list[Job]:
    workloads, peers = options.chosen_workloads(arguments, SHAPE_COLUMN), options.chosen_peers(arguments, CPU_PEERS)
    return [Job(workloads, peers, threads) for threads in arguments.threads]


def run_worker(job: Job) -> Race:
    """Each thread count gets a process of its own, as thread pools read their size when they load."""
    if job.threads > (cores := len(os.sched_getaffinity(0))):
        print(f"warning: {job.threads} threads will share {cores} CPUs", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "race.json"
        worker = subprocess.run(
            [environment.PYTHON, environment.SOURCES / "worker.py", result],
            input=pickle.dumps(job),
            stdout=sys.stderr,
            env=environment.worker_variables(job.threads),
            check=False,
        )
        if worker.returncode != 0:
            cause = f"signal {-worker.returncode}" if worker.returncode < 0 else "the error above"
            raise RaceError(f"the race at {report.thread_phrase(job.threads)} was stopped by {cause}")
        race: Race = json.loads(result.read_text())
        return race


def foldsmith_failures(races: list[Race]) -> list[str]:
    return [
        f"{name} at {report.thread_phrase(race['threads'])}: {detail}"
        for race in races
        for name, detail in foldsmith_faults([*race["rows"], race["cached_call"]])
    ]


def main() -> None:
    arguments = parse_arguments()
    jobs = plan_jobs(arguments)
    options.require_writable(arguments.json, arguments.chart)
    environment.prepare(build_foldsmith=not arguments.skip_build)
    races = []
    for job in jobs:
        races.append(run_worker(job))
        if arguments.sweep is None:
            print(report.markdown(races[-1]), flush=True)
        else:
            print(sweep_report.markdown(report.heading(races[-1]), races[-1]["rows"]), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(races, indent=1) + "\n")
    if arguments.chart:
        chart.draw(
            races[0]["rows"], f"{races[0]['cpu']}, {report.thread_phrase(races[0]['threads'])}.", arguments.chart
        )
    if failures := foldsmith_failures(races):
        raise RaceError("\n  ".join(["foldsmith failed on", *failures]))


if __name__ == "__main__":
    run_as_command(main)
