//! Register allocation, for every target that emits its own code.
//!
//! Each virtual register is live for one interval of the program. Where too many intervals overlap, the cheapest
//! registers are spilled to the frame, or rematerialised at each use. The rest form an interval graph, which one linear
//! scan colours without inserting a move.

mod intervals;
mod spill;

use std::borrow::Cow;

use foldsmith_jit::vector::{Class, Inst, Op, Program, Reg};

use intervals::{intervals, read_point, write_point};

/// The machine registers that can be handed out, each list in the order of preference. Numbers are below 64.
pub(crate) struct RegisterFile {
    pub ints: &'static [u8],
    pub vectors: &'static [u8],
    pub masks: &'static [u8],
    /// The bytes that a spilled vector or mask takes.
    pub slot_bytes: usize,
}

impl RegisterFile {
    fn of(&self, class: Class) -> &'static [u8] {
        [self.ints, self.vectors, self.masks][class as usize]
    }
}

/// A program over machine registers. An instruction's `dst` may be any of its `args`.
pub(crate) struct Allocation {
    pub insts: Vec<Inst>,
    /// For each instruction, whether only the next one reads its result, so that a target may fuse the two.
    pub feeds_next: Vec<bool>,
    /// The bytes of all spill slots. Vectors' slots are aligned if the frame is.
    pub frame_bytes: usize,
    /// For each class, a bit for each register in use.
    used: [u64; 3],
}

impl Allocation {
    pub fn uses(&self, class: Class, number: u8) -> bool {
        self.used[class as usize] >> number & 1 == 1
    }
}

pub(crate) fn allocate(program: &Program, file: &RegisterFile) -> Allocation {
    let (mut insts, mut registers, mut frame_bytes) = (Cow::from(&program.insts), program.registers, 0);
    let mut lives = intervals(&insts, registers, program.labels);
    while let Some(spills) = spill::choose(&insts, &lives, program.registers, file) {
        insts = spill::rewrite(&insts, &spills.registers, &lives, &mut registers, &mut frame_bytes, file).into();
        lives = intervals(&insts, registers, program.labels);
        if spills.are_enough {
            break;
        }
    }
    let mut insts = insts.into_owned();

    let mut numbers = vec![0u8; registers as usize];
    let mut busy_until = [[0; 64]; 3];
    let mut used = [0; 3];
    let mut feeds_next = vec![false; insts.len()];
    for (position, inst) in insts.iter_mut().enumerate() {
        let machine = |reg: Reg, numbers: &[u8]| Reg { index: numbers[reg.index as usize].into(), ..reg };
        inst.args.iter_mut().for_each(|arg| *arg = machine(*arg, &numbers));
        let Some(dst) = inst.dst else { continue };
        let life = &lives[dst.index as usize];
        if life.start == write_point(position) {
            let busy_until = &mut busy_until[dst.class as usize];
            let reusable = overwritten_first(inst).filter(|arg| arg.class == dst.class).map(|arg| arg.index as u8);
            let mut choices = reusable.chain(file.of(dst.class).iter().copied());
            let number =
                choices.find(|&number| busy_until[usize::from(number)] < life.start).expect("spilling made room");
            busy_until[usize::from(number)] = life.end;
            numbers[dst.index as usize] = number;
            used[dst.class as usize] |= 1 << number;
            feeds_next[position] = life.end == read_point(position + 1);
        }
        inst.dst = Some(machine(dst, &numbers));
    }
    Allocation { insts, feeds_next, frame_bytes, used }
}

/// The instruction's arguments, starting with the one that its two-address form overwrites.
fn overwritten_first(inst: &Inst) -> impl Iterator<Item = Reg> + '_ {
    let first = match inst.op {
        Op::Fma => 2,
        Op::LoadLane(..) => 1,
        _ => 0,
    };
    inst.args.get(first).into_iter().chain(&inst.args).copied()
}
