"""Races foldsmith against PyTorch, NumPy, ONNX Runtime, oneDNN and the read limit, installing them as needed."""

from __future__ import annotations

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path

import environment
import report
from errors import RaceError
from results import FOLDSMITH, PEERS, Job, Race
from workloads import COLUMNS, read_workloads


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=thread_counts, default=[1, 2], metavar="N,...", help="default: 1,2")
    parser.add_argument("--only", type=names, metavar="NAME,...", help="race these workloads alone")
    parser.add_argument(
        "--peers",
        type=names,
        default=list(PEERS),
        metavar="PEER,...",
        help=f"any of {', '.join(PEERS)} (default: all), or none for just foldsmith and the limit",
    )
    parser.add_argument(
        "--workloads",
        type=Path,
        default=environment.SOURCES.parent / "workloads.csv",
        metavar="FILE",
        help=f"a CSV table with the columns {', '.join(COLUMNS)} (default: benches/workloads.csv)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every contestant's time here")
    parser.add_argument("--skip-build", action="store_true", help="race the foldsmith that is already installed")
    return parser.parse_args()


def names(text: str) -> list[str]:
    words = [word.strip() for word in text.lower().split(",") if word.strip()]
    if not words:
        raise argparse.ArgumentTypeError("the list is empty")
    return list(dict.fromkeys(words))


def thread_counts(text: str) -> list[int]:
    words = names(text)
    if not all(word.isdecimal() and int(word) > 0 for word in words):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of positive numbers, such as 1,2")
    return [int(word) for word in words]


def require_known(kind: str, chosen: list[str], known: Collection[str]) -> None:
    if unknown := [name for name in chosen if name not in known]:
        raise RaceError(f"unknown {kind} {', '.join(unknown)}; choose from {', '.join(known)}")


def plan_jobs(arguments: argparse.Namespace) -> list[Job]:
    workloads = read_workloads(arguments.workloads)
    if arguments.only:
        require_known("workload", arguments.only, [workload.name.lower() for workload in workloads])
        workloads = [workload for workload in workloads if workload.name.lower() in arguments.only]
    require_known("peer", arguments.peers, [*PEERS, "none"])
    peers = [peer for peer in PEERS if peer in arguments.peers]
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
        f"{row['name']} at {report.thread_phrase(race['threads'])}: {outcome['detail']}"
        for race in races
        for row in [*race["rows"], race["cached_call"]]
        for outcome in row["outcomes"]
        if outcome["entrant"] == FOLDSMITH and outcome["status"] != "ok"
    ]


def main() -> None:
    arguments = parse_arguments()
    jobs = plan_jobs(arguments)
    if arguments.json and (arguments.json.is_dir() or not os.access(arguments.json.parent, os.W_OK)):
        raise RaceError(f"cannot write {arguments.json}: name a file in a writable folder")
    environment.prepare(build_foldsmith=not arguments.skip_build)
    races = []
    for job in jobs:
        races.append(run_worker(job))
        print(report.markdown(races[-1]), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(races, indent=1) + "\n")
    if failures := foldsmith_failures(races):
        raise RaceError("\n  ".join(["foldsmith failed on", *failures]))


if __name__ == "__main__":
    try:
        main()
    except (RaceError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
