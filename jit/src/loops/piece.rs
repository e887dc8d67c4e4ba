//! Folds up to a block of consecutive elements into one vector.

use std::mem;
use std::ops::Range;

use super::cursor::{Cursor, widened_half};
use super::{ExtremeScan, Tuple, power_of_two_within, side_by_side, unpair};
use crate::reducer::{Parameter, Pass};
use crate::scalar::{Binary, Function, Type};
use crate::vector::{Builder, Cache, Condition, Hoisted, Int, IntOp, Reg, Tail, Value};
use foldsmith_balancer::tuning::{LOOP_GROUPS, LOOP_OPERATIONS, STRAIGHT_OPERATIONS};

/// Where a piece's elements and context are, and where its vector goes.
#[derive(Clone)]
pub(super) struct PieceCursors {
    /// A cursor for each word of an element, and then one for what is kept of it, if anything is.
    pub elements: Vec<Cursor>,
    pub context: Vec<Cursor>,
    pub slot: Vec<Cursor>,
}

impl PieceCursors {
    pub fn fork(&self, b: &mut Builder) -> Self {
        let [elements, context, slot] =
            [&self.elements, &self.context, &self.slot].map(|cursors| Cursor::fork(b, cursors));
        Self { elements, context, slot }
    }

    /// Moves past `pieces` pieces, each of `len` elements and with a vector of `lanes`.
    pub fn skip_pieces(&self, b: &mut Builder, pieces: Int, len: usize, lanes: usize) {
        for (cursors, each) in [(&self.elements, len), (&self.context, 1), (&self.slot, lanes)] {
            let columns = b.mul(pieces, each);
            Cursor::advance(b, cursors, columns);
        }
    }
}

/// Deals a piece into `vectors` vectors of `lanes`, one *group* of elements at a time.
pub(super) struct PieceFolder<'a> {
    pub pass: &'a Pass,
    /// The pass's step, perhaps with a further result to keep.
    pub step: &'a Function,
    /// Whether the elements are contiguous `BF16`s, which `step` takes as `F32`s.
    pub widens: bool,
    /// Takes any piece of at least a group, which is then a pair of vectors.
    pub scan: Option<ExtremeScan>,
    pub lanes: usize,
    pub vectors: usize,
    pub len_multiple: usize,
    pub ahead: Option<(Cache, Int)>,
}

/// Some of the vectors of one or more pieces, in the middle of their loop.
struct Lanes {
    /// Which vectors of a group.
    vectors: Vec<usize>,
    /// For each piece.
    cursors: Vec<Vec<Cursor>>,
    /// For each piece, the part of the step that follows from its context and from any broadcast elements.
    hoisted: Vec<Hoisted>,
    /// For each piece, and each of `vectors`.
    folds: Vec<Tuple>,
    /// The positions of the first vector of the next group, if the pass wants them.
    position: Tuple,
    /// Whether each two folds have, for now, the even and the odd lanes of their two vectors. One load then serves both.
    are_paired: bool,
}

impl PieceFolder<'_> {
    /// Folds a piece of `len` elements at each of `places`, side by side. No cursor moves.
    pub fn fold(&self, b: &mut Builder, places: &[PieceCursors], len: Int) {
        let store = |b: &mut Builder, folds: Vec<Tuple>| {
            for (place, fold) in places.iter().zip(folds) {
                place.slot.iter().zip(fold).for_each(|(cursor, word)| cursor.store(b, 0, word, None));
            }
        };
        let by_steps = |b: &mut Builder| {
            let filled = if let Int::Known(len) = len { (len as usize).div_ceil(self.lanes) } else { usize::MAX };
            let folds = self.fold_vectors(b, places, len, (0..self.vectors.min(filled)).collect());
            store(b, folds);
        };
        let Some(scan) = self.scan else { return by_steps(b) };
        b.when(len, Condition::Ge, scan.pair(), |b| {
            let cursors: Vec<Cursor> = places.iter().map(|place| place.elements[0]).collect();
            let identity = b.constant(self.pass.identity[0], self.lanes);
            let candidates = scan.candidates(b, &cursors, len, self.ahead);
            let mut step = |fold: Tuple, candidate: Value| b.call(self.step, &[fold[0], candidate]);
            let folds = candidates.into_iter().map(|own| own.into_iter().fold(vec![identity], &mut step)).collect();
            store(b, folds);
        });
        if self.len_multiple < scan.pair() {
            b.when(len, Condition::Lt, scan.pair(), by_steps);
        }
    }

    /// For each place, the join of `vectors`. If those do not fit in registers, the piece is read once for each half.
    fn fold_vectors(&self, b: &mut Builder, places: &[PieceCursors], len: Int, vectors: Vec<usize>) -> Vec<Tuple> {
        let registers = places.len() * vectors.len() * self.pass.identity.len();
        if vectors.len() > 1 && registers > b.capabilities.vector_registers * 2 / 3 {
            let [even, odd] = by_parity(&vectors).map(|half| self.fold_vectors(b, places, len, half));
            return even
                .into_iter()
                .zip(odd)
                .map(|(even, odd)| b.call(&self.pass.join, &[even, odd].concat()))
                .collect();
        }
        let count = vectors.len();
        let folds = self.step_through(b, places, len, vectors);
        folds.chunks(count).map(|folds| join_by_halves(b, &self.pass.join, folds)).collect()
    }

    fn step_through(&self, b: &mut Builder, places: &[PieceCursors], len: Int, vectors: Vec<usize>) -> Vec<Tuple> {
        let (pass, group) = (self.pass, self.lanes * self.vectors);
        let identity: Tuple = pass.identity.iter().map(|&value| b.constant(value, self.lanes)).collect();
        let hoist = |b: &mut Builder, place: &PieceCursors| {
            b.hoist_function(self.step, self.lanes, |b, parameter| match pass.parameter(parameter) {
                Parameter::Context(word) => {
                    Cursor { x_step: 0.into(), ..place.context[word] }.load_if_broadcast(b, self.lanes)
                }
                Parameter::Element(word) => place.elements[word].load_if_broadcast(b, self.lanes),
                Parameter::Fold(_) | Parameter::Position => None,
            })
        };
        let mut lanes = Lanes {
            cursors: places.iter().map(|place| place.elements.clone()).collect(),
            hoisted: places.iter().map(|place| hoist(b, place)).collect(),
            folds: vec![identity; places.len() * vectors.len()],
            position: pass.position.iter().map(|&ty| b.lane_numbers(ty, self.lanes)).collect(),
            are_paired: self.pairs_pay(len, vectors.len()),
            vectors,
        };

        let loads = if matches!(places[0].elements[0].x_step, Int::Known(step) if step.unsigned_abs() <= 8) {
            1
        } else {
            self.lanes
        };
        let group_cost = lanes.folds.len() * (self.step.cost() + loads * pass.element_types().len());
        let unroll = power_of_two_within(LOOP_OPERATIONS / group_cost, LOOP_GROUPS);
        match len {
            Int::Known(len) => {
                let groups = len as usize / group;
                let rounds = if groups * group_cost <= STRAIGHT_OPERATIONS { 0 } else { groups / unroll };
                if rounds > 0 {
                    lanes.fork_cursors(b);
                    lanes.make_variable(b);
                    b.repeat(rounds, |b| self.loop_body(b, &mut lanes, unroll));
                }
                let rest = len as usize - rounds * unroll * group;
                self.prefetch(b, &lanes, rest);
                let in_pairs = if lanes.are_paired { rest - rest % group } else { 0 };
                self.take_known(b, &mut lanes, 0..in_pairs);
                lanes.unpair(b);
                self.take_known(b, &mut lanes, in_pairs..rest);
            }
            Int::Reg(len) => {
                lanes.fork_cursors(b);
                lanes.make_variable(b);
                let left = b.counter(len);
                // What is too short for a scan is less than a group.
                let has_groups = self.scan.is_none();
                if has_groups && unroll > 1 {
                    b.count_down(left, unroll * group, unroll * group, |b| self.loop_body(b, &mut lanes, unroll));
                }
                if has_groups && (self.len_multiple < unroll * group || unroll == 1) {
                    b.count_down(left, group, group, |b| self.loop_body(b, &mut lanes, 1));
                }
                let were_paired = lanes.are_paired;
                lanes.unpair(b);
                if self.len_multiple < group {
                    if were_paired {
                        lanes.make_variable(b);
                    }
                    b.when(left, Condition::Gt, 0, |b| self.take_rest(b, &lanes, left.into()));
                }
            }
        }
        lanes.folds
    }

    /// Putting the lanes back in order takes a shuffle for each word of each fold, and each group spares an operation.
    fn pairs_pay(&self, len: Int, vectors: usize) -> bool {
        let least = 2 * self.pass.identity.len() * self.lanes * self.vectors;
        let is_short = matches!(len, Int::Known(len) if (len as usize) < least);
        self.widens && vectors == self.vectors && vectors.is_multiple_of(2) && !is_short
    }

    fn prefetch(&self, b: &mut Builder, lanes: &Lanes, elements: usize) {
        let Some((cache, ahead)) = self.ahead else { return };
        lanes
            .cursors
            .iter()
            .flat_map(|cursors| self.of_elements(cursors))
            .for_each(|cursor| cursor.prefetch_into(b, cache, cursor.pointer, ahead, elements));
    }

    fn of_elements<'c>(&self, cursors: &'c [Cursor]) -> &'c [Cursor] {
        &cursors[..self.pass.element_types().len()]
    }

    fn loop_body(&self, b: &mut Builder, lanes: &mut Lanes, groups: usize) {
        let elements = groups * self.lanes * self.vectors;
        let variables = lanes.folds.clone();
        self.prefetch(b, lanes, elements);
        self.take_known(b, lanes, 0..elements);
        b.assign(&variables.concat(), &lanes.folds.concat());
        lanes.folds = variables;
        if !lanes.position.is_empty() {
            let next = self.position(b, lanes, elements);
            b.assign(&lanes.position, &[next]);
        }
        lanes.cursors.iter().for_each(|cursors| Cursor::advance(b, cursors, elements));
    }

    fn position(&self, b: &mut Builder, lanes: &Lanes, start: usize) -> Value {
        let further = b.pattern(lanes.position[0], start as u64);
        b.binary(Binary::Add, lanes.position[0], further)
    }

    /// Steps the folds at `indices` once each, with the vectors of the group that starts at element `group_start`.
    /// `keep` stores a vector that the step keeps, at a cursor and so many elements to its right.
    fn step(
        &self,
        b: &mut Builder,
        lanes: &Lanes,
        indices: &[usize],
        group_start: usize,
        mut element: impl FnMut(&mut Builder, &Cursor, usize, usize) -> Value,
        keep: impl Fn(&mut Builder, &Cursor, usize, Value),
    ) -> Vec<Tuple> {
        let hoisted: Vec<_> = indices.iter().map(|index| &lanes.hoisted[index / lanes.vectors.len()]).collect();
        let mut folds = b.call_hoisted(self.step, self.lanes, &hoisted, |b, copy, parameter| {
            let (index, piece) = (indices[copy], indices[copy] / lanes.vectors.len());
            let start = group_start + self.start_of(lanes, index);
            match self.pass.parameter(parameter) {
                Parameter::Fold(word) => lanes.folds[index][word],
                Parameter::Context(_) => unreachable!("it is hoisted"),
                Parameter::Position => self.position(b, lanes, start),
                Parameter::Element(word) => {
                    let element = element(b, &lanes.cursors[piece][word], word, start);
                    if self.widens && element.ty == Type::BF16 { widen(b, element) } else { element }
                }
            }
        });
        for (&index, fold) in indices.iter().zip(&mut folds) {
            let cursors = &lanes.cursors[index / lanes.vectors.len()];
            if let (Some(kept), Some(cursor)) = (fold.drain(self.pass.identity.len()..).next(), cursors.last()) {
                keep(b, cursor, group_start + self.start_of(lanes, index), kept);
            }
        }
        folds
    }

    /// Where in a group the elements of the fold at `index` start.
    fn start_of(&self, lanes: &Lanes, index: usize) -> usize {
        lanes.vectors[index % lanes.vectors.len()] * self.lanes
    }

    /// The even or the odd elements of the two vectors that `start` is in, widened. `loaded` has the earlier loads of the group.
    fn load_of_pair(
        &self,
        b: &mut Builder,
        cursor: &Cursor,
        start: usize,
        loaded: &mut Vec<((Reg, usize), Value)>,
    ) -> Value {
        let place @ (_, first) = (cursor.pointer, start - start % (2 * self.lanes));
        let both = loaded.iter().find(|(known, _)| *known == place).map(|&(_, both)| both).unwrap_or_else(|| {
            loaded.push((place, cursor.load_pairs(b, first, self.lanes)));
            loaded[loaded.len() - 1].1
        });
        widened_half(b, both, start != first)
    }

    /// Takes in these of the next elements, without a branch. They start a group, and with paired folds they end one.
    fn take_known(&self, b: &mut Builder, lanes: &mut Lanes, elements: Range<usize>) {
        let len = elements.end;
        for group_start in elements.step_by(self.lanes * self.vectors) {
            let mut loaded = Vec::new();
            let present = |index: usize| len.saturating_sub(group_start + self.start_of(lanes, index)).min(self.lanes);
            let counts: Vec<usize> = (0..lanes.folds.len()).map(present).collect();
            let whole: Vec<usize> = (0..counts.len()).filter(|&index| counts[index] == self.lanes).collect();
            for indices in whole.chunks(side_by_side(self.step, b.capabilities)) {
                let stepped = self.step(
                    b,
                    lanes,
                    indices,
                    group_start,
                    |b, cursor, _, start| match lanes.are_paired {
                        true => self.load_of_pair(b, cursor, start, &mut loaded),
                        false => cursor.load(b, start, self.lanes, None),
                    },
                    |b, cursor, start, kept| cursor.store(b, start, kept, None),
                );
                indices.iter().zip(stepped).for_each(|(&index, fold)| lanes.folds[index] = fold);
            }
            for (index, &count) in counts.iter().enumerate().filter(|&(_, count)| count % self.lanes != 0) {
                let tail = b.tail(count.into(), self.lanes);
                let stepped = self.step(
                    b,
                    lanes,
                    &[index],
                    group_start,
                    |b, cursor, _, start| cursor.load(b, start, self.lanes, Some(&tail)),
                    |b, cursor, start, kept| cursor.store(b, start, kept, Some(&tail)),
                );
                let mask = b.first_lanes(count.into(), stepped[0][0].ty, self.lanes);
                lanes.folds[index] = select(b, mask, &stepped[0], &lanes.folds[index]);
            }
        }
    }

    /// Takes in the last `len` elements of each piece: less than a group. Only one vector can be partial, so the long
    /// code that some targets need to load it appears once for a piece.
    fn take_rest(&self, b: &mut Builder, lanes: &Lanes, len: Int) {
        let (whole, count) =
            (b.int(IntOp::And, len, Int::Known(-(self.lanes as i64))), b.int(IntOp::And, len, self.lanes - 1));
        let tail = b.tail(count, self.lanes);
        let load = |b: &mut Builder, start: Int, tail: Option<&Tail>| -> Tuple {
            let words = lanes.cursors.iter().flat_map(|cursors| self.of_elements(cursors));
            words.map(|cursor| cursor.load(b, start, self.lanes, tail)).collect()
        };
        let partial = load(b, whole, Some(&tail));
        for first in 0..lanes.vectors.len() {
            let start = self.start_of(lanes, first);
            b.when(len, Condition::Gt, start, |b| {
                let elements = b.variables(&partial);
                b.when(len, Condition::Ge, start + self.lanes, |b| {
                    let loaded = load(b, start.into(), None);
                    b.assign(&elements, &loaded);
                });
                let remaining = b.int(IntOp::Sub, len, start);
                let count = b.int(IntOp::Min, remaining, self.lanes);
                let mask = b.first_lanes(count, lanes.folds[first][0].ty, self.lanes);
                let indices = (first..).step_by(lanes.vectors.len());
                for (index, elements) in indices.zip(elements.chunks(self.pass.element_types().len())) {
                    let keep = |b: &mut Builder, cursor: &Cursor, start: usize, kept: Value| {
                        b.when(len, Condition::Ge, start + self.lanes, |b| cursor.store(b, start, kept, None));
                        b.when(len, Condition::Lt, start + self.lanes, |b| cursor.store(b, start, kept, Some(&tail)));
                    };
                    let stepped = self.step(b, lanes, &[index], 0, |_, _, word, _| elements[word], keep);
                    let stepped = select(b, mask, &stepped[0], &lanes.folds[index]);
                    b.assign(&lanes.folds[index], &stepped);
                }
            });
        }
    }
}

impl Lanes {
    /// Gives each fold the lanes of its own vector.
    fn unpair(&mut self, b: &mut Builder) {
        if mem::take(&mut self.are_paired) {
            unpair(b, &mut self.folds);
        }
    }

    /// Needed before the cursors move.
    fn fork_cursors(&mut self, b: &mut Builder) {
        self.cursors.iter_mut().for_each(|cursors| *cursors = Cursor::fork(b, cursors));
    }

    fn make_variable(&mut self, b: &mut Builder) {
        self.folds.iter_mut().chain([&mut self.position]).for_each(|tuple| *tuple = b.variables(tuple));
    }
}

fn select(b: &mut Builder, mask: Value, then: &[Value], otherwise: &[Value]) -> Tuple {
    then.iter().zip(otherwise).map(|(&then, &otherwise)| b.select(mask, then, otherwise)).collect()
}

fn widen(b: &mut Builder, element: Value) -> Value {
    b.call(&Function::new(&[Type::BF16], |_, x| vec![x[0].cast(Type::F32)]), &[element])[0]
}

/// The items at even places, and those at odd places. Folding by halves joins these two last.
fn by_parity<T: Clone>(items: &[T]) -> [Vec<T>; 2] {
    [0, 1].map(|first| items.iter().skip(first).step_by(2).cloned().collect())
}

pub(super) fn join_by_halves(b: &mut Builder, join: &Function, folds: &[Tuple]) -> Tuple {
    if let [only] = folds {
        return only.clone();
    }
    let halves = by_parity(folds).map(|half| join_by_halves(b, join, &half));
    b.call(join, &halves.concat())
}
