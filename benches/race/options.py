"""The command-line options that both races take."""

from __future__ import annotations

import argparse
import os
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

import operator_sweep
import sweep
from errors import RaceError
from workloads import Workload, columns, read_workloads

ROOT = Path(__file__).resolve().parents[2]
PLAIN_TABLE = ROOT / "cli" / "workloads.csv"
FUSED_TABLE = ROOT / "benches" / "fused_workloads.csv"
STEP_TABLE = ROOT / "benches" / "step_workloads.csv"
PRODUCT_TABLE = ROOT / "benches" / "product_workloads.csv"
INDEX_TABLE = ROOT / "benches" / "index_workloads.csv"


def common_parser(description: str | None, peers: Collection[str], shape_column: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", type=names, metavar="NAME,...", help="race these workloads alone; * is a wildcard")
    parser.add_argument(
        "--peers",
        type=names,
        nargs="?",
        const=["none"],
        default=list(peers),
        metavar="PEER,...",
        help=f"any of {', '.join(peers)} (default: all), or none for just foldsmith and the limit",
    )
    tables = parser.add_mutually_exclusive_group()
    tables.add_argument(
        "--fused", action="store_const", const=FUSED_TABLE, dest="workloads", help="race the fused table alone"
    )
    tables.add_argument(
        "--steps", action="store_const", const=STEP_TABLE, dest="workloads", help="race the steps of a model alone"
    )
    tables.add_argument(
        "--products", action="store_const", const=PRODUCT_TABLE, dest="workloads", help="race products and attention"
    )
    tables.add_argument(
        "--indexing", action="store_const", const=INDEX_TABLE, dest="workloads", help="race top-k and sums by index"
    )
    tables.add_argument(
        "--workloads",
        type=Path,
        metavar="FILE",
        help=f"a CSV table with the columns {', '.join(columns(shape_column))}"
        ", or those of benches/step_workloads.csv (default: cli/workloads.csv, then benches/fused_workloads.csv)",
    )
    tables.add_argument(
        "--sweep", type=int, metavar="SEED", help=f"race {sweep.PROBLEMS} random problems and views, named s0, s1, ..."
    )
    parser.add_argument(
        "--operators", action="store_true", help="draw the sweep from the shapes of poolings, norms, routers and losses"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every contestant's time here")
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="also draw the plain table's first race here, as SVG"
    )
    return parser


def names(text: str) -> list[str]:
    words = [word.strip() for word in text.lower().split(",") if word.strip()]
    if not words:
        raise argparse.ArgumentTypeError("the list is empty")
    return list(dict.fromkeys(words))


def chosen_workloads(arguments: argparse.Namespace, shape_column: str) -> list[Workload]:
    paths = [arguments.workloads] if arguments.workloads else [PLAIN_TABLE, FUSED_TABLE]
    workloads = [workload for path in paths for workload in read_workloads(path, shape_column)]
    if arguments.sweep is not None:
        workloads = (operator_sweep if arguments.operators else sweep).draw(arguments.sweep)
    elif arguments.operators:
        raise RaceError("--operators needs --sweep and a seed")
    if not arguments.only:
        return workloads
    known = {workload.name.lower(): workload for workload in workloads}
    matches = [[name for name in known if name == only or fnmatchcase(name, only)] for only in arguments.only]
    _require_known("workload", [only for only, found in zip(arguments.only, matches) if not found], known)
    return [workload for name, workload in known.items() if any(name in found for found in matches)]


def chosen_peers(arguments: argparse.Namespace, peers: Collection[str]) -> list[str]:
    _require_known("peer", arguments.peers, [*peers, "none"])
    return [peer for peer in peers if peer in arguments.peers]


def require_writable(*paths: Path | None) -> None:
    for path in paths:
        if path and (path.is_dir() or not os.access(path.parent, os.W_OK)):
            raise RaceError(f"cannot write {path}: name a file in a writable folder")


def _require_known(kind: str, chosen: list[str], known: Collection[str]) -> None:
    if unknown := [name for name in chosen if name not in known]:
        raise RaceError(f"unknown {kind} {', '.join(unknown)}; choose from {', '.join(known)}")
