//! One pass over rows of scalars, with vectors lying along them.

use foldsmith_balancer::tuning::ROW_AHEAD_BYTES;
use foldsmith_balancer::{Access, LANES};

use super::{looked_at, open_starts, row_len};
use crate::loops::along::fold_in_batches;
use crate::loops::cursor::Cursor;
use crate::loops::piece::join_by_halves;
use crate::loops::{Role, Tuple};
use crate::reducer::Pass;
use crate::scalar::{Binary, Compare, Type};
use crate::vector::{Builder, Value};

/// Folds each row of `Input` into the padded `Output`, with a tuple of `Context` for each and `Extra` as for
/// [`Along`](crate::loops::Along). A row's last vectors are read whole and masked, so a short row takes no branch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RaggedAlong {
    /// What to fold.
    pub pass: Pass,
    /// A power of two that no row is longer than.
    pub longest: usize,
    /// Whether `Input` may be far from the core.
    pub prefetches: bool,
}

impl RaggedAlong {
    pub(in crate::loops) fn build(&self, b: &mut Builder) {
        let (pass, span) = (&self.pass, self.longest.min(LANES));
        let lanes = b.lanes_of(pass.widest()).min(span);
        let starts = open_starts(b).pointer;
        let rows = Cursor::open(b, Role::Input, pass.element_types(), Access::CONTIGUOUS);
        let context = Cursor::open(b, Role::Context, &pass.context, Access::CONTIGUOUS);
        let identity: Tuple = pass.identity.iter().map(|&value| b.constant(value, lanes)).collect();
        let numbered = |b: &mut Builder, ty: Type| -> Tuple {
            let numbers = b.lane_numbers(ty, lanes);
            (0..span).step_by(lanes).map(|first| added(b, numbers, first)).collect()
        };
        let numbers = numbered(b, identity[0].ty.signed());
        let positions = pass.position.map_or(Vec::new(), |ty| numbered(b, ty));

        let stage_row = |b: &mut Builder, slots: &[Cursor]| {
            let whole_len = row_len(b, starts);
            let len = looked_at(b, pass, whole_len);
            let known: Tuple =
                context.iter().map(|cursor| b.load(cursor.pointer.into(), 0.into(), cursor.ty, lanes, None)).collect();
            let step = |b: &mut Builder, fold: &[Value], positions: &[Value], from: &[Cursor], vector: usize| {
                let element: Tuple = from.iter().map(|cursor| cursor.load(b, vector * lanes, lanes, None)).collect();
                b.call(&pass.step, &[fold, &known, positions.get(vector..=vector).unwrap_or(&[]), &element].concat())
            };
            let (mut folds, mut positions) = (vec![identity.clone(); span / lanes], positions.clone());
            let (mut from, mut left) = (rows.clone(), len);
            let prefetch = |b: &mut Builder, from: &[Cursor]| {
                from.iter()
                    .filter(|_| self.prefetches)
                    .for_each(|at| at.prefetch(b, at.pointer, ROW_AHEAD_BYTES.into(), span));
            };
            if self.longest > span {
                folds = folds.iter().map(|fold| b.variables(fold)).collect();
                (positions, from) = (b.variables(&positions), Cursor::fork(b, &rows));
                let counter = b.counter(len);
                b.count_down(counter, span + 1, span, |b| {
                    prefetch(b, &from);
                    for (vector, fold) in folds.iter().enumerate() {
                        let stepped = step(b, fold, &positions, &from, vector);
                        b.assign(fold, &stepped);
                    }
                    let further: Tuple = positions.iter().map(|&position| added(b, position, span)).collect();
                    b.assign(&positions, &further);
                    from.iter().for_each(|cursor| b.advance(cursor.pointer, span * cursor.ty.size()));
                });
                left = counter.into();
            }
            prefetch(b, &from);
            let left = b.splat(left, numbers[0].ty, lanes);
            for (vector, fold) in folds.iter_mut().enumerate() {
                let stepped = step(b, fold, &positions, &from, vector);
                let is_present = b.compare(Compare::Lt, numbers[vector], left);
                *fold = stepped.iter().zip(&*fold).map(|(&new, &old)| b.select(is_present, new, old)).collect();
            }
            for (cursor, word) in slots.iter().zip(join_by_halves(b, &pass.join, &folds)) {
                cursor.store(b, 0, word, None);
            }
            for cursor in &rows {
                let next = b.index(cursor.pointer, whole_len, cursor.ty.size());
                b.set(cursor.pointer, next);
            }
            b.advance(starts, Type::U16.size());
            Cursor::advance(b, &context, 1);
            Cursor::advance(b, slots, lanes);
        };
        fold_in_batches(b, pass, lanes, 1.into(), |b, slots, batch| b.repeat(batch, |b| stage_row(b, slots)));
    }
}

fn added(b: &mut Builder, integers: Value, amount: usize) -> Value {
    let amount = b.pattern(integers, amount as u64);
    b.binary(Binary::Add, integers, amount)
}
