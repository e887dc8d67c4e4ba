//! Removes dead instructions, and moves into variables that the instructions before could have written directly.

use super::{Inst, Op, Program, Reg};

/// Bounds the recursion. A longer chain costs one more register.
const LONGEST_CHAIN: usize = 64;

pub(super) fn tidy(program: &mut Program) {
    remove_dead(program);
    coalesce_moves(program);
}

/// Keeps what stores and branches depend on. A variable that only feeds itself is dead too.
fn remove_dead(program: &mut Program) {
    let mut needed = vec![false; program.registers as usize];
    let mut was_dropped = needed.clone();
    let mut is_settled = false;
    while !std::mem::replace(&mut is_settled, true) {
        for inst in program.insts.iter().rev() {
            match inst.dst {
                Some(dst) if !needed[dst.index as usize] => was_dropped[dst.index as usize] = true,
                _ => {
                    for arg in &inst.args {
                        needed[arg.index as usize] = true;
                        // Only a write later in a loop can have been judged too early.
                        is_settled &= !std::mem::take(&mut was_dropped[arg.index as usize]);
                    }
                }
            }
        }
    }
    program.insts.retain(|inst| inst.dst.is_none_or(|dst| needed[dst.index as usize]));
}

/// Renames the chain of temporaries that ends in a move to the variable itself, back to where the variable's old value
/// is last read. An accumulator then takes one register however far its loop is unrolled.
fn coalesce_moves(program: &mut Program) {
    let insts = &mut program.insts;
    let mut uses = vec![Uses::default(); program.registers as usize];
    for (position, inst) in insts.iter().enumerate() {
        inst.dst.iter().for_each(|dst| uses[dst.index as usize].writes += 1);
        inst.args.iter().for_each(|arg| uses[arg.index as usize].last_read = position);
    }
    for position in 0..insts.len() {
        if let (Op::Move, Some(variable)) = (insts[position].op, insts[position].dst) {
            rename_chain(insts, &mut uses, position, variable, 0);
        }
    }
    insts.retain(|inst| inst.op != Op::Move || inst.dst != Some(inst.args[0]));
}

#[derive(Clone, Copy, Default)]
struct Uses {
    writes: u32,
    last_read: usize,
}

/// Makes `user` read `variable`, through an argument whose own chain leads back to it or, for the move itself at
/// `depth` 0, through any.
fn rename_chain(insts: &mut [Inst], uses: &mut [Uses], user: usize, variable: Reg, depth: usize) -> bool {
    if insts[user].args.contains(&variable) {
        return true;
    }
    for temporary in insts[user].args.clone() {
        let Uses { writes, last_read } = uses[temporary.index as usize];
        let ends_here = temporary.class == variable.class && writes == 1 && last_read == user;
        if ends_here
            && depth < LONGEST_CHAIN
            && let Some(start) = definition(insts, user, temporary, variable)
            && (rename_chain(insts, uses, start, variable, depth + 1) || depth == 0)
        {
            insts[start].dst = Some(variable);
            uses[variable.index as usize].writes += 1;
            let later_args = insts[start + 1..=user].iter_mut().flat_map(|inst| &mut inst.args);
            later_args.filter(|arg| **arg == temporary).for_each(|arg| *arg = variable);
            return true;
        }
    }
    false
}

/// Where `temporary` is written, if control goes straight from there to `user` and nothing between touches `variable`.
fn definition(insts: &[Inst], user: usize, temporary: Reg, variable: Reg) -> Option<usize> {
    let in_the_way = |inst: &Inst| inst.is_control() || inst.dst == Some(variable) || inst.args.contains(&variable);
    let found = insts[..user].iter().rposition(|inst| inst.dst == Some(temporary) || in_the_way(inst))?;
    (insts[found].dst == Some(temporary)).then_some(found)
}
