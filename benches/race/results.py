"""What the launcher and its workers send each other. The results are also the format of --json."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypedDict

from workloads import Table, Workload

FOLDSMITH = "foldsmith"
MEMORY_ORDER = "foldsmith-memory"
LIMIT = "limit"
# foldsmith's spellings in the table of own reducers.
BUILT_IN = "reduce"
OWN_REDUCER = "Reducer"
# Each key is a value of --peers and names a module of `entrants`.
TORCH_PEERS = {"torch": "PyTorch", "torch-compile": "torch.compile", "torch-fused": "PyTorch fused"}
CPU_PEERS = {
    **TORCH_PEERS,
    "numpy": "NumPy",
    "onnxruntime": "ONNX Runtime",
    "onednn": "oneDNN",
    "onednn-fused": "oneDNN fused",
}
GPU_PEERS = {**TORCH_PEERS, "cupy": "CuPy", "cub": "CUB", "liger": "Liger-Kernel"}
PEERS = {**CPU_PEERS, **GPU_PEERS, "scipy": "SciPy"}
SWEEP_PEERS = ("torch", "numpy", "cupy")
FUSED_PEERS = ("torch", "torch-compile", "onnxruntime", "onednn")
TABLE_PEERS: dict[Table, tuple[str, ...]] = {
    "plain": tuple(peer for peer in PEERS if peer != "liger"),
    "fused": FUSED_PEERS,
    "own": (),
    "steps": (*FUSED_PEERS, "liger"),
}


@dataclass(frozen=True)
class Job:
    workloads: list[Workload]
    peers: list[str]
    threads: int


class Outcome(TypedDict):
    """How one spelling of one entrant fared. Only a right result has a time."""

    entrant: str
    spelling: str
    status: Literal["ok", "wrong", "unsupported", "error"]
    detail: str
    median_us: float | None
    samples: int


class Row(TypedDict):
    name: str
    table: Table
    op: str
    dtype: str
    shape: list[int]
    axes: list[int]
    view: str
    outcomes: list[Outcome]


class CpuRow(Row):
    cores_used_by_others: float


class Race(TypedDict):
    threads: int
    cpu: str
    versions: dict[str, str]
    rows: list[CpuRow]
    cached_call: Row


class GpuRow(Row):
    input_bytes: int
    # The least that a call must read and write.
    traffic_bytes: int
    first_call_ms: float | None


class ReadLimit(TypedDict):
    launch_us: float
    gigabytes_per_second: float


class GpuLimit(ReadLimit):
    # Counts the bytes that are read and those that are written.
    copy_gigabytes_per_second: float


class GpuRace(TypedDict):
    gpu: str
    versions: dict[str, str]
    limit: GpuLimit
    rows: list[GpuRow]
    cached_calls: list[Row]


def peers_for(workload: Workload, chosen: Iterable[str]) -> list[str]:
    return [peer for peer in chosen if peer in (SWEEP_PEERS if workload.view else TABLE_PEERS[workload.table])]


def empty_row(workload: Workload) -> Row:
    return Row(
        name=workload.name,
        table=workload.table,
        op=workload.op,
        dtype=workload.dtype,
        shape=list(workload.shape),
        axes=list(workload.axes),
        view=str(workload.view or "plain"),
        outcomes=[],
    )


def foldsmith_faults(rows: Iterable[Row]) -> list[tuple[str, str]]:
    """The names of the rows where foldsmith failed, and how."""
    return [
        (row["name"], outcome["detail"])
        for row in rows
        for outcome in row["outcomes"]
        if (outcome["entrant"] == FOLDSMITH and outcome["status"] != "ok")
        or (outcome["entrant"] == MEMORY_ORDER and outcome["status"] in ("wrong", "error"))
    ]
