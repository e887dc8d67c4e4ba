//! When each virtual register is alive, and what it would cost to spill.

use foldsmith_jit::vector::{Class, Inst, Op};

/// An instruction reads at one point and writes at the next, so its result can take the place of an argument.
pub(super) fn read_point(position: usize) -> usize {
    2 * position
}

pub(super) fn write_point(position: usize) -> usize {
    2 * position + 1
}

/// The life of a register, from `start` to `end` inclusive. One that never appears has no `writes`.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub class: Class,
    pub start: usize,
    pub end: usize,
    pub writes: u32,
    /// Its accesses, each counted for how often its loop is guessed to run.
    pub weight: f32,
}

const GUESSED_ITERATIONS: f32 = 8.0;

pub(super) fn intervals(insts: &[Inst], registers: u32, labels: u32) -> Vec<Interval> {
    let mut last_branch = vec![0; labels as usize];
    for (position, inst) in insts.iter().enumerate() {
        if let Op::Branch(_, _, label) = inst.op {
            last_branch[label.0 as usize] = position;
        }
    }

    let mut lives = vec![Interval { class: Class::Int, start: 0, end: 0, writes: 0, weight: 0.0 }; registers as usize];
    // The loops around the current instruction, outermost first, as their first and last points.
    let mut loops: Vec<(usize, usize)> = Vec::new();
    let mut frequency = 1.0;
    for (position, inst) in insts.iter().enumerate() {
        if let Op::Label(label) = inst.op
            && last_branch[label.0 as usize] > position
        {
            loops.push((read_point(position), write_point(last_branch[label.0 as usize])));
            frequency *= GUESSED_ITERATIONS;
        }
        let touch = |life: &mut Interval, point: usize| {
            // What comes from outside a loop is needed again in its next iteration.
            let outermost_entered = loops.iter().find(|&&(first, _)| first > life.start);
            life.end = life.end.max(outermost_entered.map_or(point, |&(_, last)| last));
            life.weight += frequency;
        };
        inst.args.iter().for_each(|arg| touch(&mut lives[arg.index as usize], read_point(position)));
        if let Some(dst) = inst.dst {
            let life = &mut lives[dst.index as usize];
            if life.writes == 0 {
                (life.class, life.start) = (dst.class, write_point(position));
            }
            life.writes += 1;
            touch(life, write_point(position));
        }
        if loops.pop_if(|&mut (_, last)| last == write_point(position)).is_some() {
            frequency /= GUESSED_ITERATIONS;
        }
    }
    lives
}
