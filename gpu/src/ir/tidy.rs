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
        Inst::Set { dst, .. } | Inst::LoadShared { dst, .. } => is_read[*dst],
        Inst::Load { words, .. } => words.iter().any(|&word| is_read[word]),
        _ => true,
    }
}

/// Returns whether it found more registers that are read.
fn mark(body: &[Inst], is_read: &mut [bool]) -> bool {
    let mut found = false;
    for inst in body.iter().rev() {
        if !is_needed(inst, is_read) {
            continue;
        }
        let mut read = |regs: &[Reg]| regs.iter().for_each(|&reg| found |= !std::mem::replace(&mut is_read[reg], true));
        match inst {
            Inst::Set { args, .. } => read(args),
            Inst::Load { access, .. } => read(&[access.index, access.guard.unwrap_or(access.index)]),
            Inst::Store { words, access } => {
                read(words);
                read(&[access.index, access.guard.unwrap_or(access.index)]);
            }
            Inst::LoadShared { index, .. } => read(&[*index]),
            Inst::StoreShared { word, index, .. } => read(&[*word, *index]),
            Inst::Barrier | Inst::Issue => {}
            Inst::If { condition, then: first, otherwise: second }
            | Inst::While { head: first, condition, body: second } => {
                read(&[*condition]);
                found |= mark(second, is_read) | mark(first, is_read);
            }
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
