//! Moves operations up where that frees a register.
//!
//! A kernel that holds a row is limited by its registers, and the driver's compiler mostly keeps the order that it is
//! given. A softmax, for one, multiplies the two factors of each exponential only in its write, and would hold both.

use super::tidy::for_each_read;
use super::{Inst, Kernel, Op};

/// An operation that is the last to read two registers moves to just after their other readers.
pub(super) fn shorten_lives(kernel: &mut Kernel) {
    let mut last_read = vec![0; kernel.registers.len()];
    for (position, inst) in kernel.body.iter().enumerate() {
        for_each_read(inst, &mut |reg| last_read[reg] = position);
    }
    // For each register, the statements that have written and last read it so far, in their new places.
    let (mut written, mut read) = (vec![0; last_read.len()], vec![None; last_read.len()]);
    let mut placed: Vec<(usize, Inst)> = Vec::with_capacity(kernel.body.len());
    for (position, inst) in kernel.body.drain(..).enumerate() {
        let mut place = position;
        if let Inst::Set { op: Op::Apply(_), args, .. } = &inst {
            let mut freed: Vec<_> =
                args.iter().filter(|&&arg| last_read[arg] == position && read[arg].is_some()).collect();
            freed.dedup();
            if freed.len() >= 2 {
                let earliest = freed.iter().filter_map(|&&arg| read[arg]).chain(args.iter().map(|&arg| written[arg]));
                place = earliest.fold(0, usize::max);
            }
        }
        for_each_read(&inst, &mut |reg| read[reg] = read[reg].max(Some(place)));
        match &inst {
            Inst::Set { dst, .. } => written[*dst] = place,
            Inst::Load { words, .. } | Inst::LoadShared { words, .. } => {
                words.iter().for_each(|&word| written[word] = place)
            }
            Inst::ClusterGather { received, .. } => received.iter().for_each(|&word| written[word] = place),
            _ => {}
        }
        placed.push((place, inst));
    }
    placed.sort_by_key(|&(place, _)| place);
    kernel.body = placed.into_iter().map(|(_, inst)| inst).collect();
}
