//! Removes statements whose results nothing reads.

use super::{Inst, Kernel, Reg};

pub(super) fn remove_unused(kernel: &mut Kernel) {
    let mut is_read = vec![false; kernel.registers.len()];
    // A loop can read what a later statement writes, so one traversal may not find everything.
    while mark(&kernel.body, &mut is_read) {}
    drop_unread(&mut kernel.body, &is_read);
}

fn is_needed(inst: &Inst, is_read: &[bool]) -> bool {
    match inst {
        Inst::Set { dst, .. } => is_read[*dst],
        Inst::Load { words, .. } | Inst::LoadShared { words, .. } => words.iter().any(|&word| is_read[word]),
        _ => true,
    }
}

/// Visits the registers that a statement reads itself, and returns the blocks within it.
fn own_reads(inst: &Inst, mut visit: impl FnMut(Reg)) -> [&[Inst]; 2] {
    let (regs, access, blocks): (&[Reg], _, [&[Inst]; 2]) = match inst {
        Inst::Set { args, .. } => (args, None, [&[], &[]]),
        Inst::Load { access, .. } => (&[], Some(access), [&[], &[]]),
        Inst::Store { words, access } => (words, Some(access), [&[], &[]]),
        Inst::LoadShared { index, .. } => (&[*index], None, [&[], &[]]),
        Inst::StoreShared { words, index, .. } => {
            visit(*index);
            (words, None, [&[], &[]])
        }
        Inst::ClusterGather { words, .. } => (words, None, [&[], &[]]),
        Inst::Barrier | Inst::Issue => (&[], None, [&[], &[]]),
        Inst::If { condition, then: first, otherwise: second }
        | Inst::While { head: first, condition, body: second } => (&[*condition], None, [first, second]),
    };
    regs.iter()
        .copied()
        .chain(access.into_iter().flat_map(|access| [access.index].into_iter().chain(access.guard)))
        .for_each(visit);
    blocks
}

/// Visits the registers that a statement reads, and those that the statements within it do.
pub(super) fn for_each_read(inst: &Inst, visit: &mut dyn FnMut(Reg)) {
    own_reads(inst, &mut *visit).into_iter().flatten().for_each(|inner| for_each_read(inner, visit));
}

/// Returns whether it found more registers that are read.
fn mark(body: &[Inst], is_read: &mut [bool]) -> bool {
    let mut found = false;
    for inst in body.iter().rev() {
        if is_needed(inst, is_read) {
            let [first, second] = own_reads(inst, |reg| found |= !std::mem::replace(&mut is_read[reg], true));
            found |= mark(second, is_read) | mark(first, is_read);
        }
    }
    found
}

fn drop_unread(body: &mut Vec<Inst>, is_read: &[bool]) {
    body.retain(|inst| is_needed(inst, is_read));
    for inst in body {
        if let Inst::If { then: first, otherwise: second, .. } | Inst::While { head: first, body: second, .. } = inst {
            drop_unread(first, is_read);
            drop_unread(second, is_read);
        }
    }
}
