"""Times two targets on each row of workloads.csv, on one thread, and prints the first's speed as a share of the other's.

python benches/compare_targets.py cranelift avx2
"""

import argparse
import csv
import json
import statistics
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def gb_per_second(program: list[str], workload: str, target: str) -> float:
    command = [*program, "bench", workload, "--target", target, "--threads", "1", "--json"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode != 0:
        sys.exit(run.stderr.strip() or f"{workload} on {target} ended with status {run.returncode}")
    return float(json.loads(run.stdout)["results"][0]["gb_per_second"])


def build() -> list[str]:
    options = ["--release", "--manifest-path", str(ROOT / "Cargo.toml"), "--bin", "foldsmith"]
    if subprocess.run(["cargo", "build", *options], check=False).returncode != 0:
        sys.exit("the build failed")
    return ["cargo", "run", "--quiet", *options, "--"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target")
    parser.add_argument("baseline")
    parser.add_argument("--program", type=Path, help="a foldsmith executable [default: a release build of this tree]")
    arguments = parser.parse_args()
    if arguments.program and not arguments.program.is_file():
        parser.error(f"{arguments.program} is not a file")
    program = [str(arguments.program.resolve())] if arguments.program else build()
    with (ROOT / "cli" / "workloads.csv").open(newline="") as table:
        workloads = [row["name"] for row in csv.DictReader(table)]

    print(f"{'GB/s':<18}{arguments.target:>12}{arguments.baseline:>12}{'share':>8}")
    shares = []
    for workload in workloads:
        # One right after the other, so that both meet the same disturbances.
        speed, baseline = (gb_per_second(program, workload, name) for name in (arguments.target, arguments.baseline))
        shares.append(speed / baseline)
        print(f"{workload:<18}{speed:>12.1f}{baseline:>12.1f}{shares[-1]:>8.0%}", flush=True)
    print(f"{'geometric mean':<42}{statistics.geometric_mean(shares):>8.0%}")


if __name__ == "__main__":
    main()
