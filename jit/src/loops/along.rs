//! One pass over rows, with vectors lying along them.

use foldsmith_balancer::tuning::LONG_STEP_OPERATIONS;
use foldsmith_balancer::{Access, LANES};

use super::cursor::Cursor;
use super::piece::{PieceCursors, PieceFolder};
use super::{Field, Role, Tuple, power_of_two_within};
use crate::reducer::{Pass, SAMPLES};
use crate::scalar::{Binary, Function, Operation};
use crate::vector::{Builder, Cache, Condition, Int, IntOp};

/// Cuts each of `Rows` rows of `Columns` elements of `Input` into *pieces* of a block or less, and stores each piece's
/// fold in the padded `Output`, row after row. `Context` has a tuple for each piece, in the same order.
///
/// A piece is first folded into one vector, which waits in `Extra`. Those are then folded many at a time, by
/// transposing, for two shuffles each. `Extra` needs room for a vector for each piece, and is padded.
///
/// Each row starts with `Count` rounds that read [`streams`](Self::streams) blocks side by side, `Count` blocks apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Along {
    /// What to fold.
    pub pass: Pass,
    /// Stands in for the pass's step, and has one more result, which is stored in the element's place in `Kept`.
    pub keeping_step: Option<Function>,
    /// How a row's elements lie.
    pub access: Access,
    /// The same for each further stream. Each holds one of the last words of the elements.
    pub further: Vec<Access>,
    /// The elements in a block: a power of two.
    pub block: usize,
    /// Whether the elements may be dealt into any number of lanes.
    pub exact: bool,
    /// The length of a row, if it is compiled in. It is then less than a block.
    pub known_len: Option<usize>,
    /// A power of two that divides the length of a row.
    pub len_multiple: usize,
    /// The streams that a long row is read as: a power of two, and 1 for a sampled pass.
    pub streams: usize,
    /// Where each load is prefetched to, `Ahead` bytes earlier.
    pub prefetches: Option<Cache>,
}

impl Along {
    pub(super) fn build(&self, b: &mut Builder) {
        let pass = &self.pass;
        let most_lanes = self.known_len.map_or(usize::MAX, usize::next_power_of_two);
        let lanes = b.lanes_of(pass.widest()).min(most_lanes).min(if self.exact { usize::MAX } else { LANES });
        // A product of integers takes up to 15 cycles, and is 1.7 times faster with all chains.
        let is_slow = pass.join.applies(Operation::Binary(Binary::Mul));
        let vectors = if self.exact { b.capabilities.chains / if is_slow { 1 } else { 2 } } else { LANES / lanes };
        let ahead = self.prefetches.map(|cache| (cache, b.field(Field::Ahead)));
        let may_take_pairs = self.access == Access::CONTIGUOUS
            && pass.element_types().len() == 1
            && pass.position.is_none()
            && self.keeping_step.is_none();
        let widened_step = pass.step.taking_widened_bf16().filter(|_| may_take_pairs);
        let folder = PieceFolder {
            pass,
            step: widened_step.as_ref().or(self.keeping_step.as_ref()).unwrap_or(&pass.step),
            widens: widened_step.is_some(),
            lanes,
            vectors,
            len_multiple: self.len_multiple,
            ahead,
        };

        let mut rows = Cursor::open_elements(b, pass.element_types(), self.access, &self.further);
        rows.extend(Cursor::open(
            b,
            Role::Kept,
            &folder.step.result_types()[pass.identity.len()..],
            Access::CONTIGUOUS,
        ));
        let context = Cursor::open(b, Role::Context, &pass.context, Access::CONTIGUOUS);
        let len = self.known_len.map_or_else(|| b.field(Field::Columns), Int::from);
        let rounded_up = b.add(len, self.block - 1);
        let pieces_per_row = b.int(IntOp::ShiftRight, rounded_up, self.block.ilog2() as usize);

        fold_in_batches(b, pass, lanes, pieces_per_row, |b, slots| {
            let place =
                PieceCursors { elements: Cursor::fork(b, &rows), context: context.clone(), slot: slots.to_vec() };
            self.fold_row(b, &folder, &place, len);
            Cursor::next_row(b, &rows);
        });
    }

    /// Stages every piece of the row at `place`, and moves `place` past them.
    fn fold_row(&self, b: &mut Builder, folder: &PieceFolder, place: &PieceCursors, len: Int) {
        let advance = |b: &mut Builder, place: &PieceCursors, pieces: Int| {
            let (elements, lanes) = (b.mul(pieces, self.block), b.mul(pieces, folder.lanes));
            Cursor::advance(b, &place.elements, elements);
            Cursor::advance(b, &place.context, pieces);
            Cursor::advance(b, &place.slot, lanes);
        };
        if self.known_len.is_some() {
            self.fold_piece(b, folder, place, len);
            return advance(b, place, 1.into());
        }

        let left = b.counter(len);
        if self.streams > 1 {
            let rounds = b.field(Field::Count);
            b.when(rounds, Condition::Gt, 0, |b| {
                // The last stream uses the row's own cursors, which so end up where the rest of the row starts.
                let mut places = Vec::new();
                for _ in 1..self.streams {
                    places.push(place.fork(b));
                    advance(b, place, rounds);
                }
                places.push(place.clone());
                b.repeat(rounds, |b| {
                    let chains = folder.vectors * self.pass.identity.len();
                    let together = if self.pass.step.cost() > LONG_STEP_OPERATIONS {
                        1
                    } else {
                        power_of_two_within(b.capabilities.chains / chains, self.streams)
                    };
                    places.chunks(together).for_each(|places| folder.fold(b, places, self.block.into()));
                    places.iter().for_each(|place| advance(b, place, 1.into()));
                });
                let done = b.mul(rounds, Int::Known(-((self.streams * self.block) as i64)));
                b.advance(left, done);
            });
        }
        b.count_down(left, 1, self.block, |b| {
            let len = b.int(IntOp::Min, left, self.block);
            self.fold_piece(b, folder, place, len);
            advance(b, place, 1.into());
        });
    }

    fn fold_piece(&self, b: &mut Builder, folder: &PieceFolder, place: &PieceCursors, len: Int) {
        let fold = |b: &mut Builder, len: Int| folder.fold(b, std::slice::from_ref(place), len);
        if !self.pass.is_sampled {
            return fold(b, len);
        }
        for (position, &sample) in SAMPLES
            .iter()
            .enumerate()
            .filter(|&(position, _)| position == 0 || SAMPLES[position - 1] > self.len_multiple)
        {
            b.when(len, Condition::Ge, sample, |b| match position.checked_sub(1) {
                Some(longer) => b.when(len, Condition::Lt, SAMPLES[longer], |b| fold(b, sample.into())),
                None => fold(b, sample.into()),
            });
        }
    }
}

/// For each of `Rows` rows, `stage_row` leaves a vector for each piece at the cursors, and moves them on. Those vectors
/// are folded into `Output`.
pub(super) fn fold_in_batches(
    b: &mut Builder,
    pass: &Pass,
    lanes: usize,
    pieces_per_row: Int,
    stage_row: impl FnOnce(&mut Builder, &[Cursor]),
) {
    let staging = Cursor::open(b, Role::Extra, &pass.fold_types(), Access::CONTIGUOUS);
    let output = Cursor::open(b, Role::Output, &pass.fold_types(), Access::CONTIGUOUS);
    // As many rows at a time as there are lanes, so that their pieces fill whole vectors of folds.
    let all_rows = b.field(Field::Rows);
    let rows_left = b.counter(all_rows);
    b.count_down(rows_left, 1, lanes, |b| {
        let batch = b.int(IntOp::Min, rows_left, lanes);
        let slots = Cursor::fork(b, &staging);
        b.repeat(batch, |b| stage_row(b, &slots));
        let staged = Cursor::fork(b, &staging);
        let pieces = b.mul(batch, pieces_per_row);
        let pieces_left = b.counter(pieces);
        b.count_down(pieces_left, 1, lanes, |b| {
            let load = |b: &mut Builder, piece: usize| {
                staged.iter().map(|cursor| cursor.load(b, piece * lanes, lanes, None)).collect()
            };
            let folds = fold_staged(b, &pass.join, &load, lanes, 0, 1);
            output.iter().zip(folds).for_each(|(cursor, word)| cursor.store(b, 0, word, None));
            Cursor::advance(b, &output, lanes);
            Cursor::advance(b, &staged, lanes * lanes);
        });
    });
}

/// Folds the vectors `first`, `first + step`, ... that `staged` gives by halves, down to `step` lanes each, in one vector.
pub(super) fn fold_staged(
    b: &mut Builder,
    join: &Function,
    staged: &dyn Fn(&mut Builder, usize) -> Tuple,
    lanes: usize,
    first: usize,
    step: usize,
) -> Tuple {
    if step == lanes {
        return staged(b, first);
    }
    let [even, odd] = [first, first + step].map(|first| fold_staged(b, join, staged, lanes, first, 2 * step));
    let (lower, upper): (Vec<_>, Vec<_>) =
        even.into_iter().zip(odd).map(|(even, odd)| b.transpose(even, odd, step).into()).unzip();
    b.call(join, &[lower, upper].concat())
}
