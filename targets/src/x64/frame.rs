//! Entering and leaving a kernel, by the System V convention.

use foldsmith_jit::vector::{Class, MAX_VECTOR_BYTES};

use super::assembler::{Assembler, x64};
use crate::allocate::Allocation;

const CALLEE_SAVED: [u8; 6] = [3, 5, 12, 13, 14, 15];
const PAGE: usize = 4096;

fn saved(allocation: &Allocation) -> impl DoubleEndedIterator<Item = u8> {
    CALLEE_SAVED.into_iter().filter(|&register| allocation.uses(Class::Int, register))
}

/// The caller's stack pointer is kept just above the spill slots, which are aligned.
fn link_offset(allocation: &Allocation) -> i32 {
    allocation.frame_bytes.next_multiple_of(8) as i32
}

pub(super) fn enter(asm: &mut Assembler, allocation: &Allocation) {
    for register in saved(allocation) {
        x64!(asm; push Rq(register));
    }
    if allocation.frame_bytes > 0 {
        let link = link_offset(allocation);
        // A stack grows by touching its guard page, so no page may be skipped.
        for depth in (PAGE..link as usize + 8 + MAX_VECTOR_BYTES).step_by(PAGE) {
            x64!(asm; mov eax, [rsp - depth as i32]);
        }
        x64!(asm; mov rax, rsp; sub rsp, link + 8; and rsp, -(MAX_VECTOR_BYTES as i32); mov [rsp + link], rax);
    }
}

pub(super) fn leave(asm: &mut Assembler, allocation: &Allocation) {
    if allocation.frame_bytes > 0 {
        x64!(asm; mov rsp, [rsp + link_offset(allocation)]);
    }
    for register in saved(allocation).rev() {
        x64!(asm; pop Rq(register));
    }
    x64!(asm; vzeroupper; ret);
}
