"""What the launcher and its workers send each other. The results are also the format of --json."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypedDict

from workloads import Workload

FOLDSMITH = "foldsmith"
LIMIT = "limit"
# Each key is a value of --peers and names a module of `entrants`.
PEERS = {
    "torch": "PyTorch",
    "torch-compile": "torch.compile",
    "torch-fused": "PyTorch fused",
    "numpy": "NumPy",
    "onnxruntime": "ONNX Runtime",
    "onednn": "oneDNN",
    "onednn-fused": "oneDNN fused",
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
    op: str
    dtype: str
    shape: list[int]
    axes: list[int]
    outcomes: list[Outcome]
    cores_used_by_others: float


class Race(TypedDict):
    threads: int
    cpu: str
    versions: dict[str, str]
    rows: list[Row]
    cached_call: Row
