"""Races both sparse tables on one device and thread count. `sparse.py` starts it, with the job as its argument."""

from __future__ import annotations

import faulthandler
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

import torch

import report
import sparse_entrants as entrants
import sparse_inputs
import timing
from contestant import Contestant, Spellings
from gpu_timing import Stopwatch
from heat import Heat, spellings_of
from inputs import make_problem
from machine import describe_cpu, package_version
from results import FOLDSMITH, LIMIT, Outcome, ReadLimit
from sparse import SparseJob
from sparse_cub import Cub
from sparse_inputs import Ragged, RowSums
from sparse_report import CHECKED, OWN_ENTRANTS, UNANALYSED, SparseRow, SparseTable
from workloads import Workload

ANALYSES = 4
CPU_LIMIT_ELEMENTS = 64 << 20

Field = dict[str, Callable[[Ragged], Spellings]]


@dataclass(frozen=True)
class Track:
    """A device, with its clock and its entrants."""

    device: str
    heading: str
    limit: ReadLimit
    take_turn: Callable[[Contestant], list[float]]
    wait: Callable[[], None]
    products: Field
    sums: Field


def cpu_track(threads: int, shrink: int) -> Track:
    read = make_problem(Workload("limit", "sum", "f32", (max(CPU_LIMIT_ELEMENTS // shrink, 4096),), (0,)), threads)
    least = min(median(timing.take_turn(build())) for build in spellings_of(LIMIT, read).values())
    limit = ReadLimit(launch_us=0, gigabytes_per_second=read.storage.nbytes / least / 1e3)
    heading = (
        f"## {report.thread_phrase(threads)}\n\n{describe_cpu()}. {_versions('scipy', 'numpy')}; PyTorch"
        f" {'has' if torch._C.has_mkl else 'LACKS'} MKL. Median microseconds per call."
        f" The limit is every array's bytes once, at the {limit['gigabytes_per_second']:.1f} GB/s of a long read."
    )
    products: Field = {
        FOLDSMITH: partial(entrants.foldsmith_product, threads=threads),
        "scipy": entrants.scipy_product,
        "torch": entrants.torch_product,
    }
    sums: Field = {
        FOLDSMITH: partial(entrants.foldsmith_sums, threads=threads),
        CHECKED: partial(entrants.foldsmith_checked_sums, threads=threads),
        "numpy": entrants.numpy_sums,
        "torch": entrants.torch_sums,
    }
    return Track("cpu", heading, limit, timing.take_turn, lambda: None, products, sums)


def gpu_track() -> Track:
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch finds no NVIDIA GPU")
    cub, stopwatch = Cub(), Stopwatch()
    limit = stopwatch.measure_limit()
    heading = (
        f"## {torch.cuda.get_device_name()}\n\n{_versions()}. Median microseconds per call, by CUDA events, with L2"
        f" emptied; analyses by the host's clock. The limit is an empty launch ({limit['launch_us']:.1f} us) plus every"
        f" array's bytes once, at {limit['gigabytes_per_second']:.0f} GB/s. PyTorch and CuPy multiply with cuSPARSE."
        " PyTorch sums segments with CUB, after a kernel that finds their lengths."
    )
    products: Field = {
        FOLDSMITH: partial(entrants.foldsmith_product, threads=None),
        "torch": entrants.torch_product,
        "cupy": entrants.cupy_product,
    }
    sums: Field = {
        FOLDSMITH: partial(entrants.foldsmith_sums, threads=None),
        CHECKED: partial(entrants.foldsmith_checked_sums, threads=None),
        UNANALYSED: entrants.foldsmith_unanalysed_sums,
        "cub": cub.spellings,
        "torch": entrants.torch_sums,
    }
    return Track("cuda", heading, limit, stopwatch.take_turn, torch.cuda.synchronize, products, sums)


def race_table(track: Track, title: str, field: Field, cases: dict[str, Callable[[], Ragged]]) -> bool:
    """Prints each row as it finishes, and tells whether foldsmith was right on all."""
    table, rows = SparseTable(title, [*field, LIMIT]), []
    print(table.head(), flush=True)
    for name, make in cases.items():
        try:
            rows.append(race_row(track, field, make()))
        except (RuntimeError, MemoryError) as error:
            print(f"| {name} | cannot be set up: {str(error).partition(chr(10))[0]} |", flush=True)
        else:
            print(table.line(rows[-1]), flush=True)
    print(table.conclusion(rows), flush=True)
    own = [outcome for row in rows for outcome in row["outcomes"] if outcome["entrant"] in OWN_ENTRANTS]
    return len(rows) == len(cases) and all(outcome["status"] in ("ok", "unsupported") for outcome in own)


def race_row(track: Track, field: Field, problem: Ragged) -> SparseRow:
    heat = Heat(problem, RowSums(problem))
    for entrant, find_spellings in field.items():
        heat.admit(entrant, partial(find_spellings, problem))
    heat.run(track.take_turn)
    least = track.limit["launch_us"] + problem.traffic / track.limit["gigabytes_per_second"] / 1e3
    heat.row["outcomes"].append(Outcome(entrant=LIMIT, spelling="", status="ok", detail="", median_us=least, samples=0))
    return {**heat.row, "analysis_us": time_analysis(track, problem) if report.best(heat.row, [FOLDSMITH]) else None}


def time_analysis(track: Track, problem: Ragged) -> float:
    analyse, samples = entrants.analysis_of(problem), []
    for _ in range(ANALYSES):
        track.wait()
        start = time.perf_counter()
        kept = analyse()
        track.wait()
        samples.append((time.perf_counter() - start) * 1e6)
        del kept
    return median(samples)


def _versions(*further: str) -> str:
    return ", ".join(f"{package} {package_version(package)}" for package in ("foldsmith", "torch", *further))


def main(job: SparseJob) -> bool:
    track = gpu_track() if job["threads"] is None else cpu_track(job["threads"], job["shrink"])
    print(track.heading, end="\n\n", flush=True)
    passed = []
    for title, field, make_cases in (
        ("SpMV", track.products, sparse_inputs.matrices),
        ("Segmented sum", track.sums, sparse_inputs.segments),
    ):
        cases = {
            name: make
            for name, make in make_cases(track.device, job["shrink"]).items()
            if not job["only"] or any(word in f"{title} {name}".lower() for word in job["only"])
        }
        if cases:
            passed.append(race_table(track, title, field, cases))
    if not passed:
        sys.exit(f"error: no table or row has {' or '.join(job['only'])} in its name")
    return all(passed)


if __name__ == "__main__":
    faulthandler.enable()
    try:
        sys.exit(0 if main(json.loads(sys.argv[1])) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
