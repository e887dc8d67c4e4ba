//! Removes dead instructions, and moves into variables that the instructions before could have written directly.

use super::{Inst, Op, Program, Reg};

pub(super) fn tidy(program: &mut Program) {
    remove_dead(program);
    coalesce_moves(program);
}

/// Keeps what stores and branches depend on. A variable that only feeds itself is dead too.
fn remove_dead(program: &mut Program) {
    let mut needed = vec![false; program.registers as usize];
    let is_live = |inst: &Inst, needed: &[bool]| inst.dst.is_none_or(|dst| needed[dst.index as usize]);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for inst in program.insts.iter().rev() {
            if is_live(inst, &needed) {
                inst.args.iter().for_each(|arg| changed |= !std::mem::replace(&mut needed[arg.index as usize], true));
            }
        }
    }
    program.insts.retain(|inst| is_live(inst, &needed));
}

/// Renames the chain of temporaries that ends in a move to the variable itself, as far back as the variable's old
/// value is no longer read. An accumulator then takes one register however far its loop is unrolled.
fn coalesce_moves(program: &mut Program) {
    let insts = &mut program.insts;
    let mut writes = vec![0u32; program.registers as usize];
    let mut last_read = vec![0; program.registers as usize];
    for (position, inst) in insts.iter().enumerate() {
        inst.dst.iter().for_each(|dst| writes[dst.index as usize] += 1);
        inst.args.iter().for_each(|arg| last_read[arg.index as usize] = position);
    }

    for position in 0..insts.len() {
        let (Op::Move, Some(variable)) = (insts[position].op, insts[position].dst) else { continue };
        let mut user = position;
        while !insts[user].args.contains(&variable) {
            let ends_here = |arg: &&Reg| {
                arg.class == variable.class && writes[arg.index as usize] == 1 && last_read[arg.index as usize] == user
            };
            let chain = insts[user]
                .args
                .iter()
                .filter(ends_here)
                .filter_map(|&arg| Some((definition(insts, user, arg, variable)?, arg)));
            let Some((start, temporary)) = chain.min_by_key(|&(start, _)| start) else { break };
            insts[start].dst = Some(variable);
            writes[variable.index as usize] += 1;
            for arg in
                insts[start + 1..=user].iter_mut().flat_map(|inst| &mut inst.args).filter(|arg| **arg == temporary)
            {
                *arg = variable;
            }
            user = start;
        }
    }
    insts.retain(|inst| inst.op != Op::Move || inst.dst != Some(inst.args[0]));
}

/// Where `temporary` is written, if control goes straight from there to `user` and nothing between touches `variable`.
fn definition(insts: &[Inst], user: usize, temporary: Reg, variable: Reg) -> Option<usize> {
    let in_the_way = |inst: &Inst| inst.is_control() || inst.dst == Some(variable) || inst.args.contains(&variable);
    let found = insts[..user].iter().rposition(|inst| inst.dst == Some(temporary) || in_the_way(inst))?;
    (insts[found].dst == Some(temporary)).then_some(found)
}
