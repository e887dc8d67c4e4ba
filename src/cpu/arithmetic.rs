//! Counts the vector operations that a program cannot do without: those for each point, and those for each row.
//!
//! Tails, the joins of lanes, the merges of blocks and packing are left out. They are what a better plan could spare.

use std::ops::Range;

use foldsmith_balancer::BLOCK;
use foldsmith_jit::loops::ExtremeScan;
use foldsmith_jit::reducer::{Pass, looked_at};
use foldsmith_jit::scalar::{Binary, Function, Unary};
use foldsmith_jit::vector::{Inst, Op, weigh_step};
use foldsmith_targets::Isa;

use super::keep::Candidate;
use crate::explanation::Arithmetic;
use crate::program::{Contraction, Operand, Program, StageKind, Storage};

struct Counter {
    isa: Isa,
    total: Arithmetic,
}

pub(super) fn count(program: &Program, isa: Isa) -> Arithmetic {
    let (mut program, vector_bytes) = (program.clone(), isa.capabilities().vector_bytes);
    let mut counter = Counter { isa, total: Arithmetic { vector_bytes, ..Arithmetic::default() } };
    let (rows, row_len) = (program.space.rows(&program.space.bounds), program.space.row_len(&program.space.bounds));
    let points = rows as f64 * row_len as f64;
    if let Some(contraction) = Contraction::of(&mut program) {
        let pass = &contraction.reducer.passes[0];
        counter.add_pass(pass, &pass.step, points);
        return counter.total;
    }

    let mut stages = program.stages.clone();
    for number in 0..stages.len() {
        let (stage, later) = stages[number..].split_first_mut().expect("the number is in range");
        let kept = Candidate::find(&program, stage, later).map(|candidate| {
            program.operands.push(Operand::new(
                Storage::PointValue,
                candidate.ty(),
                program.operands[0].strides.clone(),
            ));
            candidate.keep_in(program.operands.len() - 1, &program, stage, later)
        });
        if let Some((map, reducer)) = stage.reduction() {
            counter.add(&map.function, points);
            // Of a reducer that ranks its blocks, only the winner gets further passes.
            let passes = &reducer.passes[..if reducer.ranks_blocks { 1 } else { reducer.passes.len() }];
            let last_full = passes.iter().rposition(Pass::is_full);
            for (position, pass) in passes.iter().enumerate().filter(|(_, pass)| !pass.is_retry()) {
                let keeping = kept.as_ref().filter(|_| Some(position) == last_full).map(|kept| kept.joined_to(pass));
                let block = row_len.clamp(1, BLOCK);
                let share = looked_at(block, pass.is_sampled) as f64 / block as f64;
                counter.add_pass(pass, keeping.as_ref().unwrap_or(&pass.step), points * share);
            }
        }
        let times = match stage.kind {
            StageKind::PerPoint => points,
            _ if program.is_per_block(stage) => rows as f64 * row_len.div_ceil(BLOCK) as f64,
            _ => rows as f64,
        };
        counter.add(&stage.function.function, times);
    }
    counter.total
}

impl Counter {
    fn add(&mut self, function: &Function, times: f64) {
        self.add_steps(function, (0, 0..0), function.widest(), times);
    }

    fn add_pass(&mut self, pass: &Pass, step: &Function, times: f64) {
        let (fold, capabilities) = (pass.identity.len(), self.isa.capabilities());
        if let Some(scan) = ExtremeScan::of(pass, capabilities).filter(|_| *step == pass.step) {
            return self.total.operations += scan.operations(capabilities) * times;
        }
        self.add_steps(step, (fold, fold..fold + pass.context.len()), pass.widest(), times);
    }

    fn add_steps(&mut self, function: &Function, parameters: (usize, Range<usize>), widest: usize, times: f64) {
        let (isa, total) = (self.isa, &mut self.total);
        let lanes = total.vector_bytes / widest;
        let of_kind = |is_of_kind: fn(Op) -> bool| {
            let weight = |inst: &Inst| if is_of_kind(inst.op) { isa.instructions_for(inst) } else { 0 };
            weigh_step(function, parameters.clone(), lanes, isa.capabilities(), weight) as f64 * times / lanes as f64
        };
        total.operations += of_kind(|_| true);
        total.multiplications += of_kind(|op| matches!(op, Op::Fma | Op::Binary(Binary::Mul)));
        total.divisions += of_kind(|op| matches!(op, Op::Binary(Binary::Div) | Op::Unary(Unary::Sqrt)));
    }
}
