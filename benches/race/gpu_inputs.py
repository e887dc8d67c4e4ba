"""Seeded random input, drawn on the GPU as `inputs` draws it on the CPU."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import torch

from inputs import DECIDING_ELEMENTS_PER_LINE, STORAGE_TYPES, integer_range
from step_inputs import StepProblem, make_step_problem
from workloads import FLOAT_TYPES, Workload

DEVICE = "cuda"


@dataclass(frozen=True)
class GpuProblem:
    workload: Workload
    values: torch.Tensor
    further: list[torch.Tensor]

    def tensors(self) -> list[torch.Tensor]:
        return [self.values, *self.further]

    def tensor(self) -> torch.Tensor:
        return self.values


def make_problem(workload: Workload) -> GpuProblem | StepProblem:
    if workload.table == "steps":
        return make_step_problem(workload, DEVICE)
    random = torch.Generator(DEVICE).manual_seed(zlib.crc32(workload.name.encode()))
    dtype = torch.bfloat16 if workload.dtype == "bf16" else getattr(torch, STORAGE_TYPES[workload.dtype])
    values, further = _draw(workload, random).to(dtype), []
    if view := workload.view:
        values = values.as_strided(workload.shape, view.strides, view.offset)
    for shape, name in workload.further_inputs:
        normal = torch.randn(shape, generator=random, device=DEVICE)
        further.append(normal > 0 if name == "bool" else normal.to(dtype))
    return GpuProblem(workload, values, further)


def _draw(workload: Workload, random: torch.Generator) -> torch.Tensor:
    shape, dtype = workload.stored_shape, workload.dtype
    if workload.op in ("any", "all"):
        chance = DECIDING_ELEMENTS_PER_LINE / workload.reduced_count
        deciding = torch.rand(shape, generator=random, device=DEVICE) < chance
        return deciding if workload.op == "any" else ~deciding
    if dtype in FLOAT_TYPES:
        drawn = torch.float64 if dtype == "f64" else torch.float32
        normal = torch.randn(shape, generator=random, dtype=drawn, device=DEVICE)
        return 1 + normal / (4 * workload.reduced_count) if workload.op == "prod" else normal
    low, high = integer_range(dtype)
    integers = torch.randint(low, high, shape, generator=random, dtype=torch.int16, device=DEVICE)
    return integers | 1 if workload.op == "prod" else integers
