//! 128-bit vector code through Cranelift, for CPUs that no other target suits. It only generates for the host.

#[cfg(feature = "cranelift")]
mod arithmetic;
#[cfg(feature = "cranelift")]
mod compile;
#[cfg(feature = "cranelift")]
mod libcalls;
#[cfg(feature = "cranelift")]
mod memory;
#[cfg(feature = "cranelift")]
mod shuffle;
#[cfg(feature = "cranelift")]
mod translate;

use foldsmith_jit::scalar::{Binary, Type, Unary};
use foldsmith_jit::vector::{Capabilities, Op, Prefetching};

#[cfg(all(feature = "cranelift", feature = "disassembly"))]
pub(crate) use compile::listings;
#[cfg(feature = "cranelift")]
pub(crate) use compile::{emit, suits_host};

const VECTOR_BYTES: usize = 16;

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    vector_bytes: VECTOR_BYTES,
    vector_registers: if cfg!(target_arch = "x86_64") { 15 } else { 30 },
    chains: 8,
    cache_line: 64,
    prefetching: Prefetching::Usual,
    mask_registers: false,
    native,
};

/// Cranelift has more, but on x86 it makes their constants anew at each use, where the expansions load them once.
fn native(op: Op, ty: Type) -> bool {
    match op {
        Op::Unary(Unary::Abs) | Op::Binary(Binary::Min | Binary::Max) => !ty.is_float() && ty.size() < 8,
        Op::Binary(Binary::Smaller | Binary::Larger) => true,
        _ => false,
    }
}

#[cfg(not(feature = "cranelift"))]
pub(crate) fn suits_host() -> bool {
    false
}
