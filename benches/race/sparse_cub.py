"""Builds CUB's segmented sum with nvcc, while other rows race, and calls it."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from contestant import Contestant, Spellings
from environment import SOURCES
from sparse_inputs import Ragged

COMPILE_TIMEOUT_SECONDS = 60


class Cub:
    def __init__(self) -> None:
        major, minor = torch.cuda.get_device_capability()
        self._function = ThreadPoolExecutor(1).submit(_build, f"sm_{major}{minor}")

    def spellings(self, problem: Ragged) -> Spellings:
        return {"DeviceSegmentedReduce::Sum": partial(self._contestant, problem)}

    def _contestant(self, problem: Ragged) -> Contestant:
        function, sums, size = self._function.result(), problem.values.new_empty(problem.rows), ctypes.c_size_t()
        stream = torch.cuda.current_stream().cuda_stream
        arguments = (problem.values.data_ptr(), sums.data_ptr(), problem.rows, problem.offsets.data_ptr(), stream)

        def call(scratch: torch.Tensor | None) -> torch.Tensor:
            if code := function(None if scratch is None else scratch.data_ptr(), ctypes.byref(size), *arguments):
                raise RuntimeError(f"CUB returned CUDA error {code}")
            return sums

        call(None)
        return Contestant(partial(call, torch.empty(max(size.value, 1), dtype=torch.uint8, device=sums.device)))


def _build(architecture: str) -> Any:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    if not (nvcc := shutil.which("nvcc") or shutil.which(f"{toolkit}/bin/nvcc")):
        raise RuntimeError("nvcc is neither on PATH nor in CUDA_HOME")
    with TemporaryDirectory() as folder:
        source, library = SOURCES / "shim" / "cub_segments.cu", f"{folder}/cub_segments.so"
        flags = ["-std=c++17", "-O3", f"-arch={architecture}", "-shared", "-Xcompiler=-fPIC"]
        # An nvcc from pip does not look beside itself for the runtime.
        command = [nvcc, *flags, f"-L{Path(nvcc).resolve().parents[1] / 'lib'}", str(source), "-o", library]
        built = subprocess.run(command, capture_output=True, text=True, timeout=COMPILE_TIMEOUT_SECONDS, check=False)
        if built.returncode != 0:
            raise RuntimeError(f"nvcc failed: {' '.join(built.stderr.split())[:400]}")
        function = ctypes.CDLL(library).sum_segments
    pointer = ctypes.c_void_p
    function.argtypes = [pointer, pointer, pointer, pointer, ctypes.c_int, pointer, pointer]
    return function
