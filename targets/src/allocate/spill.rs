//! Chooses virtual registers to spill until the rest fit the machine's, and rewrites their uses.

use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Class, Inst, Op, Reg};

use super::RegisterFile;
use super::intervals::{Interval, read_point, write_point};

/// The instruction that defines the register, if it has no arguments and so can be repeated. That is cheaper than a
/// spill slot.
fn repeatable_definition<'a>(insts: &'a [Inst], life: &Interval) -> Option<&'a Inst> {
    let definition = &insts[life.start / 2];
    (life.writes == 1 && matches!(definition.op, Op::Argument(_) | Op::Int(_) | Op::Constant(_) | Op::LaneNumbers))
        .then_some(definition)
}

/// The virtual registers to spill.
pub(super) struct Spills {
    pub registers: Vec<bool>,
    /// Whether the temporary registers for their spills and reloads are sure to fit too, so that no further round is
    /// needed.
    pub are_enough: bool,
}

/// The most integer registers that one instruction reads.
const INTEGER_ARGUMENTS: usize = 2;

/// If more registers are live at some point than the machine has, chooses enough of them to spill. Only those numbered
/// below `original` are candidates; the others are temporaries from earlier spills.
pub(super) fn choose(insts: &[Inst], lives: &[Interval], original: u32, file: &RegisterFile) -> Option<Spills> {
    // For each point, how the number of live registers of each class changes there.
    let mut changes = vec![[0i32; 3]; write_point(insts.len())];
    for life in lives.iter().filter(|life| life.writes > 0) {
        changes[life.start][life.class as usize] += 1;
        changes[life.end + 1][life.class as usize] -= 1;
    }
    let (mut alive, mut peaks) = ([0; 3], [0; 3]);
    for change in &changes {
        alive = [0, 1, 2].map(|class| alive[class] + change[class]);
        peaks = [0, 1, 2].map(|class| peaks[class].max(alive[class]));
    }

    let mut spills = None;
    let classes = [Class::Int, Class::Vector, Class::Mask].into_iter();
    for class in classes.filter(|&class| peaks[class as usize] as usize > file.of(class).len()) {
        let spills = spills.get_or_insert_with(|| Spills { registers: vec![false; lives.len()], are_enough: true });
        // Integers can spare the room that their reloads need, which saves looking at the whole program again.
        let room = file.of(class).len() - if class == Class::Int { INTEGER_ARGUMENTS } else { 0 };
        spills.are_enough &= class == Class::Int;

        let long_lived = |life: &Interval| life.writes > 0 && life.class == class && life.end > life.start + 1;
        let members = lives[..original as usize].iter().enumerate().filter(|(_, life)| long_lived(life));
        let mut candidates: Vec<(f32, usize)> = members.map(|(index, life)| (cost(insts, life), index)).collect();
        candidates.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut alive = 0;
        for point in 0..changes.len() {
            alive += changes[point][class as usize];
            while alive as usize > room {
                let helps = |&(_, index): &(f32, usize)| {
                    (lives[index].start..=lives[index].end).contains(&point) && !is_accessed(insts, index, point)
                };
                let cheapest = candidates.iter().position(helps).expect("an instruction needs few registers");
                let (_, index) = candidates.remove(cheapest);
                spills.registers[index] = true;
                alive -= 1;
                changes[lives[index].end + 1][class as usize] += 1;
            }
        }
    }
    spills
}

fn cost(insts: &[Inst], life: &Interval) -> f32 {
    let accesses = if repeatable_definition(insts, life).is_some() { life.weight / 2.0 } else { life.weight };
    accesses / ((life.end - life.start) as f32).sqrt()
}

fn is_accessed(insts: &[Inst], index: usize, point: usize) -> bool {
    let inst = &insts[point / 2];
    let registers = if point == read_point(point / 2) { &inst.args } else { inst.dst.as_slice() };
    registers.iter().any(|reg| reg.index as usize == index)
}

/// Gives each access to a spilled register a new, short-lived one.
pub(super) fn rewrite(
    insts: &[Inst],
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
    for original in insts {
        let mut inst = original.clone();
        for arg in original.args.iter().filter(|arg| is_spilled(arg)) {
            if inst.args.contains(arg) {
                let copy = fresh(*arg);
                inst.args.iter_mut().filter(|other| *other == arg).for_each(|other| *other = copy);
                rewritten.push(match repeatable_definition(insts, &lives[arg.index as usize]) {
                    Some(definition) => Inst { dst: Some(copy), ..definition.clone() },
                    None => whole(Op::Reload(slot(*arg)), Some(copy), &[]),
                });
            }
        }
        match inst.dst.filter(is_spilled) {
            None => rewritten.push(inst),
            Some(dst) if repeatable_definition(insts, &lives[dst.index as usize]).is_some() => {}
            Some(dst) if inst.op == Op::Move => rewritten.push(whole(Op::Spill(slot(dst)), None, &inst.args)),
            Some(dst) => {
                let result = fresh(dst);
                rewritten.extend([Inst { dst: Some(result), ..inst }, whole(Op::Spill(slot(dst)), None, &[result])]);
            }
        }
    }
    rewritten
}
