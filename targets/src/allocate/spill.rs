//! Takes registers out of the competition until the rest fit.

use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Class, Inst, Op, Reg};

use super::RegisterFile;
use super::intervals::{Interval, read_point, write_point};

/// The instruction that makes the register from nothing, if there is one. Repeating it is cheaper than a slot.
fn recipe<'a>(insts: &'a [Inst], life: &Interval) -> Option<&'a Inst> {
    let definition = &insts[life.start / 2];
    (life.writes == 1 && matches!(definition.op, Op::Argument(_) | Op::Int(_) | Op::Constant(_) | Op::LaneNumbers))
        .then_some(definition)
}

/// Marks registers below `original` whose spilling brings every point within the register file.
pub(super) fn choose(insts: &[Inst], lives: &[Interval], original: u32, file: &RegisterFile) -> Vec<bool> {
    let mut spilled = vec![false; lives.len()];
    // For each class, how the number of live registers changes at each point.
    let mut changes = [(); 3].map(|()| vec![0i32; write_point(insts.len())]);
    for life in lives.iter().filter(|life| life.writes > 0) {
        changes[life.class as usize][life.start] += 1;
        changes[life.class as usize][life.end + 1] -= 1;
    }
    for (class, mut changes) in [Class::Int, Class::Vector, Class::Mask].into_iter().zip(changes) {
        let members = || lives.iter().enumerate().filter(|(_, life)| life.writes > 0 && life.class == class);
        let room = file.of(class).len() as i32;
        let mut candidates: Vec<(f32, usize)> = Vec::new();
        let mut alive = 0;
        for point in 0..if room > 0 { changes.len() } else { 0 } {
            alive += changes[point];
            while alive > room {
                if candidates.is_empty() {
                    let long_lived =
                        members().filter(|&(index, life)| index < original as usize && life.end > life.start + 1);
                    candidates.extend(long_lived.map(|(index, life)| (cost(insts, life), index)));
                    candidates.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
                }
                let helps = |&(_, index): &(f32, usize)| {
                    !spilled[index]
                        && (lives[index].start..=lives[index].end).contains(&point)
                        && !is_accessed(insts, index, point)
                };
                let (_, index) = candidates.iter().copied().find(helps).expect("an instruction needs few registers");
                spilled[index] = true;
                alive -= 1;
                changes[lives[index].end + 1] += 1;
            }
        }
    }
    spilled
}

fn cost(insts: &[Inst], life: &Interval) -> f32 {
    let accesses = if recipe(insts, life).is_some() { life.weight / 2.0 } else { life.weight };
    accesses / ((life.end - life.start) as f32).sqrt()
}

fn is_accessed(insts: &[Inst], index: usize, point: usize) -> bool {
    let inst = &insts[point / 2];
    let registers = if point == read_point(point / 2) { &inst.args } else { inst.dst.as_slice() };
    registers.iter().any(|reg| reg.index as usize == index)
}

/// Gives each access to a spilled register a new, short-lived one.
pub(super) fn rewrite(
    insts: Vec<Inst>,
    spilled: &[bool],
    lives: &[Interval],
    registers: &mut u32,
    frame_bytes: &mut usize,
    file: &RegisterFile,
) -> Vec<Inst> {
    let mut slots = vec![None; spilled.len()];
    let mut slot = |reg: Reg| {
        *slots[reg.index as usize].get_or_insert_with(|| {
            let size = if reg.class == Class::Int { 8 } else { file.slot_bytes };
            *frame_bytes = frame_bytes.next_multiple_of(size) + size;
            (*frame_bytes - size) as u32
        })
    };
    let mut fresh = |like: Reg| {
        *registers += 1;
        Reg { index: *registers - 1, ..like }
    };
    let whole = |op, dst, args: &[Reg]| Inst {
        op,
        ty: Type::U8,
        lanes: file.slot_bytes,
        dst,
        args: args.iter().copied().collect(),
    };
    let is_spilled = |reg: &Reg| spilled.get(reg.index as usize) == Some(&true);

    let mut rewritten = Vec::with_capacity(insts.len() * 5 / 4);
    for original in &insts {
        let mut inst = original.clone();
        for arg in original.args.iter().filter(|arg| is_spilled(arg)) {
            if inst.args.contains(arg) {
                let copy = fresh(*arg);
                inst.args.iter_mut().filter(|other| *other == arg).for_each(|other| *other = copy);
                rewritten.push(match recipe(&insts, &lives[arg.index as usize]) {
                    Some(recipe) => Inst { dst: Some(copy), ..recipe.clone() },
                    None => whole(Op::Reload(slot(*arg)), Some(copy), &[]),
                });
            }
        }
        match inst.dst.filter(is_spilled) {
            None => rewritten.push(inst),
            Some(dst) if recipe(&insts, &lives[dst.index as usize]).is_some() => {}
            Some(dst) if inst.op == Op::Move => rewritten.push(whole(Op::Spill(slot(dst)), None, &inst.args)),
            Some(dst) => {
                let result = fresh(dst);
                rewritten.extend([Inst { dst: Some(result), ..inst }, whole(Op::Spill(slot(dst)), None, &[result])]);
            }
        }
    }
    rewritten
}
