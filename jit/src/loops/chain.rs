//! One lane of a pass, or a few, for every point of a tile, with vectors lying across results.

use foldsmith_balancer::Access;
use foldsmith_balancer::tuning::HEAVY_STEP_OPERATIONS;

use super::cursor::{Cursor, widened_half};
use super::tile_loop::TileLoop;
use super::{Field, Role, Tuple, pair, power_of_two_within, side_by_side, unpair};
use crate::reducer::{Parameter, Pass};
use crate::scalar::{Binary, Function};
use crate::vector::{Builder, Condition, Int, IntOp, Tail};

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
    /// The same for each further stream. Each holds one of the last words of the elements.
    pub further: Vec<Access>,
    /// Whether the padded tile `Extra` adds to each point's positions.
    pub positions_vary: bool,
    /// For a run so short that one lane is not worth a sweep.
    pub subtree: Option<Subtree>,
    /// The vectors to take side by side, if there are registers for all. Otherwise a power of two is taken.
    pub vectors: usize,
    /// Whether each load is prefetched `Ahead` bytes earlier.
    pub prefetches: bool,
    /// The most lanes to use.
    pub most_lanes: usize,
}

/// Makes a [`Chain`] deal its sources into several folds, and join those by halves. It then has no positions and does
/// not resume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subtree {
    /// The number of folds: a power of two.
    pub folds: usize,
    /// `Count` is this, or one more.
    pub least_count: usize,
}

/// Some vectors of points, side by side.
struct Points<'a> {
    pass: &'a Pass,
    /// The pass's step for widened `BF16`s, if each two vectors have the even and the odd points of both until they are stored.
    paired_step: Option<&'a Function>,
    lanes: usize,
    vectors: usize,
    tail: Option<&'a Tail>,
    ahead: Option<Int>,
    context: Vec<Tuple>,
    /// What each vector adds to its positions.
    offsets: Vec<Tuple>,
}

impl Chain {
    pub(super) fn build(&self, b: &mut Builder) {
        let pass = &self.pass;
        let varying = pass.position.filter(|_| self.positions_vary);
        let streams = [
            Cursor::open_elements(b, pass.element_types(), self.access, &self.further),
            Cursor::open(b, Role::Context, &pass.context, Access::CONTIGUOUS),
            Cursor::open(b, Role::Extra, varying.as_slice(), Access::CONTIGUOUS),
            Cursor::open(b, Role::Output, &pass.fold_types(), Access::CONTIGUOUS),
        ];
        let full_lanes = b.lanes_of(pass.widest());
        let lanes = full_lanes.min(self.most_lanes);
        let pending = self.subtree.map_or(0, |subtree| subtree.folds.ilog2() as usize * pass.identity.len());
        let held = (0..pass.step.parameters().len() - pass.element_types().len()).filter(|&p| pass.step.uses(p));
        let spare = b.capabilities.vector_registers.saturating_sub(2 + pass.step.cost() / 3);
        let is_light =
            self.access == Access::CONTIGUOUS && pass.step.cost() < HEAVY_STEP_OPERATIONS && lanes == full_lanes;
        let room = if is_light { spare / (held.count() + pending).max(1) } else { 1 };
        let unroll =
            if room >= self.vectors { self.vectors } else { power_of_two_within(room, b.capabilities.chains / 2) };

        // A context would have to be paired too, which costs more than so few steps gain.
        let may_take_pairs = is_light && pass.step.parameters().len() == pass.identity.len() + 1;
        let widened_step = pass.step.taking_widened_bf16().filter(|_| may_take_pairs);

        TileLoop { lanes, unroll, needs_tail: true }.build(b, &streams.concat(), |b, mut cursors, vectors, tail| {
            let [input, context, positions, output] =
                streams.each_ref().map(|stream| cursors.split_off(..stream.len()).expect("they were concatenated"));
            let paired_step = widened_step.as_ref().filter(|_| vectors.is_multiple_of(2));
            let [context, offsets] = [context, positions].map(|cursors| load_tuples(b, cursors, lanes, vectors));
            let ahead = self.prefetches.then(|| b.field(Field::Ahead));
            let points = Points { pass, paired_step, lanes, vectors, tail, ahead, context, offsets };

            let (joins, stack_step) = (b.field(Field::Joins), b.field(Field::StackStep));
            let (level, height) = (Cursor::fork(b, output), b.mul(joins, stack_step));
            level.iter().for_each(|cursor| b.advance(cursor.pointer, height));
            let mut folds = match self.subtree {
                Some(subtree) => points.fold_subtree(b, input, subtree, 0, 1),
                None => points.fold_lane(b, input, &level),
            };
            if paired_step.is_some() {
                unpair(b, &mut folds);
            }
            if paired_step.is_some() || self.subtree.is_some() {
                folds = variables(b, &folds);
            }
            b.repeat(joins, |b| points.join_level_below(b, &level, stack_step, &folds));
            for (vector, fold) in folds.iter().enumerate() {
                output.iter().zip(fold).for_each(|(cursor, &word)| cursor.store(b, vector * lanes, word, None));
            }
        });
    }
}

impl Points<'_> {
    fn identity(&self, b: &mut Builder) -> Vec<Tuple> {
        vec![self.pass.identity.iter().map(|&value| b.constant(value, self.lanes)).collect(); self.vectors]
    }

    /// `folds`, after taking in the source at `source`.
    fn step(&self, b: &mut Builder, folds: &[Tuple], source: &[Cursor], position: &Tuple) -> Vec<Tuple> {
        if let Some(ahead) = self.ahead {
            source.iter().for_each(|cursor| cursor.prefetch(b, cursor.pointer, ahead, self.vectors * self.lanes));
        }
        let step = self.paired_step.unwrap_or(&self.pass.step);
        let together = side_by_side(step, b.capabilities);
        let hoisted = b.hoist_function(step, self.lanes, |b, parameter| match self.pass.parameter(parameter) {
            Parameter::Element(word) => source[word].load_if_broadcast(b, self.lanes),
            _ => None,
        });
        let mut pairs = vec![None; self.vectors / 2];
        let some = |first: usize| {
            let copies = together.min(self.vectors - first);
            b.call_hoisted(step, self.lanes, &vec![&hoisted; copies], |b, copy, parameter| {
                let vector = first + copy;
                match self.pass.parameter(parameter) {
                    Parameter::Fold(word) => folds[vector][word],
                    Parameter::Context(word) => self.context[vector][word],
                    Parameter::Position => {
                        self.offsets[vector].iter().fold(position[0], |sum, &offset| b.binary(Binary::Add, sum, offset))
                    }
                    Parameter::Element(word) if self.paired_step.is_some() => {
                        let load = || source[word].load_pairs(b, vector / 2 * 2 * self.lanes, self.lanes);
                        let both = *pairs[vector / 2].get_or_insert_with(load);
                        widened_half(b, both, vector % 2 == 1)
                    }
                    Parameter::Element(word) => source[word].load(b, vector * self.lanes, self.lanes, self.tail),
                }
            })
        };
        (0..self.vectors).step_by(together).flat_map(some).collect()
    }

    /// Returns variables.
    fn fold_lane(&self, b: &mut Builder, input: &[Cursor], level: &[Cursor]) -> Vec<Tuple> {
        let identity = self.identity(b);
        let folds = variables(b, &identity);
        let resume = b.field(Field::Resume);
        b.when(resume, Condition::Ne, 0, |b| {
            let mut stored = load_tuples(b, level, self.lanes, self.vectors);
            if self.paired_step.is_some() {
                pair(b, &mut stored);
            }
            b.assign(&folds.concat(), &stored.concat());
        });

        let [first, step] = [Field::Position, Field::PositionStep].map(|field| {
            let value = b.field(field);
            self.pass.position.map(|ty| b.splat(value, ty, self.lanes))
        });
        let (position, source, count) = (b.variables(first.as_slice()), Cursor::fork(b, input), b.field(Field::Count));
        b.repeat(count, |b| {
            let stepped = self.step(b, &folds, &source, &position);
            b.assign(&folds.concat(), &stepped.concat());
            if let Some(step) = step {
                let next = b.binary(Binary::Add, position[0], step);
                b.assign(&position, &[next]);
            }
            source.iter().for_each(|cursor| b.advance(cursor.pointer, cursor.source_step));
        });
        folds
    }

    /// The join of the folds `first`, `first + step`, ... of the subtree.
    fn fold_subtree(
        &self,
        b: &mut Builder,
        input: &[Cursor],
        subtree: Subtree,
        first: usize,
        step: usize,
    ) -> Vec<Tuple> {
        if step < subtree.folds {
            let [even, odd] = [first, first + step].map(|first| self.fold_subtree(b, input, subtree, first, 2 * step));
            return even
                .into_iter()
                .zip(odd)
                .map(|(even, odd)| b.call(&self.pass.join, &[even, odd].concat()))
                .collect();
        }
        let take = |b: &mut Builder, folds: &[Tuple], number: usize| {
            let source = Cursor::fork(b, input);
            for cursor in &source {
                let distance = b.mul(cursor.source_step, number);
                b.advance(cursor.pointer, distance);
            }
            self.step(b, folds, &source, &Tuple::new())
        };
        let identity = self.identity(b);
        let folds = (first..subtree.least_count).step_by(step).fold(identity, |folds, number| take(b, &folds, number));
        if subtree.least_count % step != first {
            return folds;
        }
        let (folds, count) = (variables(b, &folds), b.field(Field::Count));
        b.when(count, Condition::Gt, subtree.least_count, |b| {
            let stepped = take(b, &folds, subtree.least_count);
            b.assign(&folds.concat(), &stepped.concat());
        });
        folds
    }

    fn join_level_below(&self, b: &mut Builder, level: &[Cursor], stack_step: Int, folds: &[Tuple]) {
        for cursor in level {
            let below = b.int(IntOp::Sub, cursor.pointer, stack_step);
            b.set(cursor.pointer, below);
        }
        for (vector, fold) in folds.iter().enumerate() {
            let joined = b.call_side_by_side(&self.pass.join, self.lanes, 1, |b, _, word| match level.get(word) {
                Some(earlier) => earlier.load(b, vector * self.lanes, self.lanes, None),
                None => fold[word - level.len()],
            });
            b.assign(fold, &joined[0]);
        }
    }
}

fn variables(b: &mut Builder, initial: &[Tuple]) -> Vec<Tuple> {
    initial.iter().map(|tuple| b.variables(tuple)).collect()
}

fn load_tuples(b: &mut Builder, cursors: &[Cursor], lanes: usize, vectors: usize) -> Vec<Tuple> {
    (0..vectors)
        .map(|vector| cursors.iter().map(|cursor| cursor.load(b, vector * lanes, lanes, None)).collect())
        .collect()
}
