"""Installs the peers, the C++ shims and foldsmith into a cached environment."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from errors import RaceError

SOURCES = Path(__file__).resolve().parent
REPOSITORY = SOURCES.parents[1]
HOME = REPOSITORY / "target" / "race"
PREFIX = HOME / "env"
PYTHON = PREFIX / "bin" / "python"

# conda-forge has a PyTorch without gigabytes of CUDA, and a oneDNN that shares its OpenMP runtime.
CONDA_PACKAGES = ("python=3.13", "pip", "pytorch-cpu", "onednn=3.*=omp*", "numpy")
PIP_PACKAGES = ("onnxruntime", "onnx", "scipy")
PIP_INSTALL = (str(PYTHON), "-I", "-m", "pip", "install", "--quiet", "--root-user-action=ignore")
SHIM_LIBRARIES = {"read_limit": (), "onednn": ("-ldnnl",)}


def prepare(build_foldsmith: bool) -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise RaceError("the race runs on Linux x86-64 only")
    compiler = _find_tool([os.environ.get("CXX", "g++")], "the shims and torch.compile need a C++ compiler")
    if build_foldsmith:
        _find_tool(["cargo"], "building foldsmith needs Rust (or pass --skip-build)")
    _install_peers()
    for name in SHIM_LIBRARIES:
        _compile_shim(compiler, name)
    if build_foldsmith:
        _run("building foldsmith", [*PIP_INSTALL, "--force-reinstall", "--no-deps", str(REPOSITORY)])


def shim_path(name: str) -> Path:
    return PREFIX / "lib" / f"race_{name}.so"


def worker_variables(threads: int) -> dict[str, str]:
    return {
        **os.environ,
        "PYTHONNOUSERSITE": "1",
        "OMP_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        # Long enough to spin from one call to the next. The default, 200 ms, would be waited out at every turn.
        "KMP_BLOCKTIME": "10",
        # Generated code depends on the thread count.
        "TORCHINDUCTOR_CACHE_DIR": str(HOME / "torch-compile" / f"threads-{threads}"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        # glibc raises these as a program runs. Starting high keeps a row's page faults independent of earlier rows.
        "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    }


def _install_peers() -> None:
    stamp = PREFIX / "race-packages.txt"
    installed = tuple(stamp.read_text().splitlines()) if stamp.exists() else ()
    if installed == CONDA_PACKAGES + PIP_PACKAGES:
        return
    if installed[: len(CONDA_PACKAGES)] != CONDA_PACKAGES:
        _create_environment()
    _run("installing ONNX Runtime and SciPy", [*PIP_INSTALL, *PIP_PACKAGES])
    stamp.write_text("\n".join(CONDA_PACKAGES + PIP_PACKAGES))


def _create_environment() -> None:
    conda = _find_tool(["micromamba", "mamba", "conda"], "the peers come from conda-forge")
    shutil.rmtree(PREFIX, ignore_errors=True)
    HOME.mkdir(parents=True, exist_ok=True)
    (HOME / ".gitignore").write_text("*\n")
    create = [conda, "create", "--yes", "--quiet", "--prefix", str(PREFIX), "--override-channels", "-c", "conda-forge"]
    _run(f"installing PyTorch, NumPy and oneDNN into {PREFIX} (once, 2 GB)", [*create, *CONDA_PACKAGES])


def _compile_shim(compiler: str, name: str) -> None:
    source, library = SOURCES / "shim" / f"{name}.cpp", shim_path(name)
    if library.exists() and library.stat().st_mtime >= source.stat().st_mtime:
        return
    flags = ["-std=c++17", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
    paths = [f"-I{PREFIX / 'include'}", f"-L{PREFIX / 'lib'}", f"-Wl,-rpath,{PREFIX / 'lib'}"]
    _run(f"compiling {source.name}", [compiler, *flags, *paths, str(source), "-o", str(library), *SHIM_LIBRARIES[name]])


def _find_tool(names: Sequence[str], reason: str) -> str:
    for name in names:
        if path := shutil.which(name):
            return path
    raise RaceError(f"{reason}: install {' or '.join(names)} and put it on PATH")


def _run(step: str, command: Sequence[str]) -> None:
    print(step, file=sys.stderr, flush=True)
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise RaceError(f"{step} failed: {shlex.join(command)}")
