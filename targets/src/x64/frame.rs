//! Entering and leaving a kernel, by either calling convention.
//!
//! From the stack pointer up, a frame has the aligned spill slots, the link to the pushed registers, and the saved xmm
//! registers. Kernels call nothing and never unwind, so they come without unwind tables.

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

use arrayvec::ArrayVec;
use foldsmith_jit::vector::{Class, MAX_VECTOR_BYTES};

use super::assembler::{ARGUMENTS, Assembler, x64};
use crate::allocate::Allocation;

const PAGE: usize = 4096;
const XMM_BYTES: i32 = 16;

/// Where a kernel finds its argument, and which registers it must hand back unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Convention {
    SystemV,
    Windows,
}

impl Convention {
    /// What `extern "C"` means on an x86-64 host.
    pub const HOST: Self = if cfg!(any(windows, target_os = "cygwin")) { Self::Windows } else { Self::SystemV };

    fn kept_ints(self) -> &'static [u8] {
        match self {
            Self::SystemV => &[3, 5, 12, 13, 14, 15],
            Self::Windows => &[3, 5, 6, 7, 12, 13, 14, 15],
        }
    }

    /// Only their low 16 bytes are kept.
    fn kept_vectors(self) -> &'static [u8] {
        match self {
            Self::SystemV => &[],
            Self::Windows => &[6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
        }
    }
}

pub(super) struct Frame {
    convention: Convention,
    ints: ArrayVec<u8, 8>,
    vectors: ArrayVec<u8, 10>,
    /// The link's offset, unless nothing but the pushed registers needs the stack.
    link: Option<i32>,
}

impl Frame {
    /// `spares` are the vector registers in use that `allocation` does not know of.
    pub fn new(convention: Convention, allocation: &Allocation, spares: &[u8]) -> Self {
        let uses_int = |&number: &u8| number == ARGUMENTS || allocation.uses(Class::Int, number);
        let uses_vector = |&number: &u8| spares.contains(&number) || allocation.uses(Class::Vector, number);
        let ints = convention.kept_ints().iter().copied().filter(uses_int).collect();
        let vectors: ArrayVec<_, _> = convention.kept_vectors().iter().copied().filter(uses_vector).collect();
        let is_needed = allocation.frame_bytes > 0 || !vectors.is_empty();
        Self { convention, ints, vectors, link: is_needed.then(|| allocation.frame_bytes.next_multiple_of(8) as i32) }
    }

    /// Each saved xmm register, with its offset.
    fn vector_slots(&self, link: i32) -> impl Iterator<Item = (u8, i32)> {
        self.vectors.iter().copied().zip((link + 8..).step_by(XMM_BYTES as usize))
    }

    pub fn enter(&self, asm: &mut Assembler) {
        for &register in &self.ints {
            x64!(asm; push Rq(register));
        }
        if self.convention == Convention::Windows {
            x64!(asm; mov Rq(ARGUMENTS), rcx);
        }
        let Some(link) = self.link else { return };
        let bytes = link + 8 + XMM_BYTES * self.vectors.len() as i32;
        // A stack grows by touching its guard page, so no page may be skipped.
        for depth in (PAGE..bytes as usize + MAX_VECTOR_BYTES).step_by(PAGE) {
            x64!(asm; mov eax, [rsp - depth as i32]);
        }
        x64!(asm; mov rax, rsp; sub rsp, bytes; and rsp, -(MAX_VECTOR_BYTES as i32); mov [rsp + link], rax);
        for (register, offset) in self.vector_slots(link) {
            x64!(asm; vmovups [rsp + offset], Rx(register));
        }
    }

    pub fn leave(&self, asm: &mut Assembler) {
        if let Some(link) = self.link {
            for (register, offset) in self.vector_slots(link) {
                x64!(asm; vmovups Rx(register), [rsp + offset]);
            }
            x64!(asm; mov rsp, [rsp + link]);
        }
        for &register in self.ints.iter().rev() {
            x64!(asm; pop Rq(register));
        }
        x64!(asm; vzeroupper; ret);
    }
}
