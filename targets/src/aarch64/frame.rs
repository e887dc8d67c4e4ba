//! Entering and leaving a kernel. For a leaf that takes one pointer, Apple's convention and AAPCS64 ask the same.

#[cfg(all(test, target_arch = "aarch64"))]
mod tests;

use foldsmith_jit::vector::Class;

use super::assembler::{Assembler, STACK_POINTER, a64};
use crate::allocate::Allocation;

const PAGE: usize = 4096;
const STACK_ALIGNMENT: usize = 16;

/// The first of each pair of callee-saved registers that is in use. Of a vector, only the low half is the caller's.
fn saved_pairs(allocation: &Allocation) -> impl DoubleEndedIterator<Item = (Class, u8)> {
    let ints = [19, 21, 23, 25, 27].map(|first| (Class::Int, first));
    let vectors = [8, 10, 12, 14].map(|first| (Class::Vector, first));
    ints.into_iter()
        .chain(vectors)
        .filter(|&(class, first)| allocation.uses(class, first) || allocation.uses(class, first + 1))
}

pub(super) fn enter(asm: &mut Assembler, allocation: &Allocation) {
    for (class, first) in saved_pairs(allocation) {
        match class {
            Class::Int => a64!(asm; stp X(first), X(first + 1), [sp, -16]!),
            _ => a64!(asm; stp D(first), D(first + 1), [sp, -16]!),
        }
    }
    let mut left = allocation.frame_bytes.next_multiple_of(STACK_ALIGNMENT);
    while left > 0 {
        let step = left.min(PAGE);
        asm.add_immediate(STACK_POINTER, STACK_POINTER, -(step as i64));
        left -= step;
        // A stack grows by touching its guard page, so no page may be skipped.
        if left > 0 {
            a64!(asm; str xzr, [sp]);
        }
    }
}

pub(super) fn leave(asm: &mut Assembler, allocation: &Allocation) {
    if allocation.frame_bytes > 0 {
        asm.add_immediate(
            STACK_POINTER,
            STACK_POINTER,
            allocation.frame_bytes.next_multiple_of(STACK_ALIGNMENT) as i64,
        );
    }
    for (class, first) in saved_pairs(allocation).rev() {
        match class {
            Class::Int => a64!(asm; ldp X(first), X(first + 1), [sp], 16),
            _ => a64!(asm; ldp D(first), D(first + 1), [sp], 16),
        }
    }
    a64!(asm; ret);
}
