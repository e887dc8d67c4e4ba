"""The cores that are modelled, and the least that a vector of input costs on each."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Core:
    name: str
    """As LLVM calls it."""
    target: str
    bits: int
    triple: str
    necessary: Mapping[str, str]
    """A load, an add, an fma and a max of whole vectors, with `{n}` for the register that each writes."""


AVX2 = {
    "load": "vmovups ymm{n}, [rax]",
    "add": "vaddps ymm{n}, ymm14, ymm15",
    "fma": "vfmadd231ps ymm{n}, ymm14, ymm15",
    "max": "vmaxps ymm{n}, ymm14, ymm15",
}
AVX512 = {
    "load": "vmovups zmm{n}, [rax]",
    "add": "vaddps zmm{n}, zmm30, zmm31",
    "fma": "vfmadd231ps zmm{n}, zmm30, zmm31",
    "max": "vmaxps zmm{n}, zmm30, zmm31",
}
NEON = {
    "load": "ldr q{n}, [x0]",
    "add": "fadd v{n}.4s, v30.4s, v31.4s",
    "fma": "fmla v{n}.4s, v30.4s, v31.4s",
    "max": "fmax v{n}.4s, v30.4s, v31.4s",
}
SVE = {
    "load": "ld1w {{z{n}.s}}, p0/z, [x0]",
    "add": "fadd z{n}.s, z30.s, z31.s",
    "fma": "fmla z{n}.s, p0/m, z30.s, z31.s",
    "max": "fmax z{n}.s, p0/m, z{n}.s, z31.s",
}

CORES = (
    Core("neoverse-n1", "neon", 128, "aarch64", NEON),
    Core("neoverse-v2", "neon", 128, "aarch64", NEON),
    Core("neoverse-v1", "sve", 256, "aarch64", SVE),
    Core("a64fx", "sve", 512, "aarch64", SVE),
    Core("skylake-avx512", "avx512", 512, "x86_64", AVX512),
    Core("icelake-server", "avx512", 512, "x86_64", AVX512),
)
# Modelled only on request, to compare the model with its hardware.
OTHER_CORES = (Core("znver3", "avx2", 256, "x86_64", AVX2),)
