//! One lane of a pass for every point of a tile, with vectors lying across results.

use foldsmith_balancer::Access;

use super::cursor::Cursor;
use super::sweep::Sweep;
use super::{Field, Role, power_of_two_within, side_by_side};
use crate::reducer::{Parameter, Pass};
use crate::scalar::Binary;
use crate::vector::{Builder, Condition, IntOp, Tail, Value};

/// At each of `Rows` by `Columns` points, steps a fold through `Count` sources of `Input`.
///
/// `Output` is the bottom of a stack of padded tiles, `StackStep` bytes apart. The fold starts from the identity or,
/// with `Resume`, from level `Joins`. Afterwards the levels below that are joined to it from the left, the nearest first,
/// and it is stored at the bottom. So a caller can follow any tree while every call streams from memory.
///
/// `Context` is a padded tile. Sources are at `Position`, `Position + PositionStep` and so on in their block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Chain {
    /// What to fold.
    pub pass: Pass,
    /// How the input's columns lie.
    pub access: Access,
    /// Whether the padded tile `Extra` adds to each point's positions.
    pub positions_vary: bool,
    /// The most lanes to use.
    pub most_lanes: usize,
}

impl Chain {
    pub(super) fn build(&self, b: &mut Builder) {
        let pass = &self.pass;
        let varying = pass.position.filter(|_| self.positions_vary);
        let streams = [
            Cursor::open(b, Role::Input, pass.element_types(), self.access),
            Cursor::open(b, Role::Context, &pass.context, Access::CONTIGUOUS),
            Cursor::open(b, Role::Extra, varying.as_slice(), Access::CONTIGUOUS),
            Cursor::open(b, Role::Output, &pass.fold_types(), Access::CONTIGUOUS),
        ];
        let lanes = b.lanes_of(pass.step.widest()).min(self.most_lanes);
        let held =
            (0..pass.step.parameters().len() - pass.element_types().len()).filter(|&p| pass.step.uses(p)).count();
        let spare = b.capabilities.vector_registers.saturating_sub(2 + pass.step.cost() / 3);
        let most =
            if self.access == Access::CONTIGUOUS && pass.step.cost() < 20 && lanes == b.lanes_of(pass.step.widest()) {
                4
            } else {
                1
            };
        let unroll = power_of_two_within(spare / held.max(1), most);

        Sweep { lanes, unroll, needs_tail: true }.build(b, &streams.concat(), |b, mut cursors, vectors, tail| {
            let streams =
                streams.each_ref().map(|stream| cursors.split_off(..stream.len()).expect("they were concatenated"));
            self.fold_points(b, streams, lanes, vectors, tail);
        });
    }

    fn fold_points(&self, b: &mut Builder, streams: [&[Cursor]; 4], lanes: usize, vectors: usize, tail: Option<&Tail>) {
        let pass = &self.pass;
        let [input, context, positions, output] = streams;
        let load_all = |b: &mut Builder, cursors: &[Cursor]| -> Vec<Vec<Value>> {
            (0..vectors)
                .map(|vector| cursors.iter().map(|cursor| cursor.load(b, vector * lanes, lanes, None)).collect())
                .collect()
        };
        let [count, joins, resume, stack_step, ahead] =
            [Field::Count, Field::Joins, Field::Resume, Field::StackStep, Field::Ahead].map(|field| b.field(field));

        let level = Cursor::fork(b, output);
        let height = b.mul(joins, stack_step);
        level.iter().for_each(|cursor| b.advance(cursor.pointer, height));
        let identity: Vec<Value> = pass.identity.iter().map(|&value| b.constant(value, lanes)).collect();
        let folds: Vec<Vec<Value>> = (0..vectors).map(|_| b.variables(&identity)).collect();
        let assign_all = |b: &mut Builder, values: Vec<Vec<Value>>| b.assign(&folds.concat(), &values.concat());
        b.when(resume, Condition::Ne, 0, |b| {
            let stored = load_all(b, &level);
            assign_all(b, stored);
        });

        let (context, offsets) = (load_all(b, context), load_all(b, positions));
        let [first, step] = [Field::Position, Field::PositionStep].map(|field| {
            let value = b.field(field);
            pass.position.map(|ty| b.splat(value, ty, lanes))
        });
        let position = b.variables(first.as_slice());
        let sources = Cursor::fork(b, input);
        b.repeat(count, |b| {
            sources.iter().for_each(|cursor| cursor.prefetch(b, cursor.pointer, ahead, vectors * lanes));
            let together = side_by_side(&pass.step, b.capabilities);
            for first in (0..vectors).step_by(together) {
                let copies = together.min(vectors - first);
                let stepped = b.call_side_by_side(&pass.step, lanes, copies, |b, copy, parameter| {
                    let vector = first + copy;
                    match pass.parameter(parameter) {
                        Parameter::Fold(word) => folds[vector][word],
                        Parameter::Context(word) => context[vector][word],
                        Parameter::Position => {
                            offsets[vector].iter().fold(position[0], |sum, &offset| b.binary(Binary::Add, sum, offset))
                        }
                        Parameter::Element(word) => sources[word].load(b, vector * lanes, lanes, tail),
                    }
                });
                b.assign(&folds[first..first + copies].concat(), &stepped.concat());
            }
            if let Some(step) = step {
                let next = b.binary(Binary::Add, position[0], step);
                b.assign(&position, &[next]);
            }
            sources.iter().for_each(|cursor| b.advance(cursor.pointer, cursor.source_step));
        });

        b.repeat(joins, |b| {
            for cursor in &level {
                let below = b.int(IntOp::Sub, cursor.pointer, stack_step);
                b.set(cursor.pointer, below);
            }
            for (vector, fold) in folds.iter().enumerate() {
                let joined = b.call_side_by_side(&pass.join, lanes, 1, |b, _, word| match level.get(word) {
                    Some(earlier) => earlier.load(b, vector * lanes, lanes, None),
                    None => fold[word - level.len()],
                });
                b.assign(fold, &joined[0]);
            }
        });
        for (vector, fold) in folds.iter().enumerate() {
            output.iter().zip(fold).for_each(|(cursor, &word)| cursor.store(b, vector * lanes, word, None));
        }
    }
}
