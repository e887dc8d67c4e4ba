//! One pass over rows, with vectors lying along them.

use foldsmith_balancer::tuning::{LONG_STEP_OPERATIONS, SCANNED_VECTORS};
use foldsmith_balancer::{Access, LANES};

use super::cursor::Cursor;
use super::piece::{PieceCursors, PieceFolder};
use super::{ExtremeScan, Field, Role, Tuple, power_of_two_within};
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
    /// The rows that are folded side by side, if they are too short for several streams.
    pub rows_together: usize,
    /// Where each load is prefetched to, `Ahead` bytes earlier.
    pub prefetches: Option<Cache>,
    /// Whether each piece prefetches the sample of the piece that is `NEXT_TILE` bytes further.
    pub prefetches_samples: bool,
}

impl Along {
    pub(super) fn build(&self, b: &mut Builder) {
        let pass = &self.pass;
        let most_lanes = self.known_len.map_or(usize::MAX, usize::next_power_of_two);
        let lanes = b.lanes_of(pass.widest()).min(most_lanes).min(if self.exact { usize::MAX } else { LANES });
        let is_long = self.known_len.is_none_or(|len| len >= SCANNED_VECTORS * lanes);
        let may_scan = is_long && self.access == Access::CONTIGUOUS && self.keeping_step.is_none();
        let scan = ExtremeScan::of(pass, b.capabilities).filter(|_| may_scan);
        let vectors = match self.exact {
            _ if scan.is_some() => 2,
            false => LANES / lanes,
            // A product of integers takes up to 15 cycles, and is 1.7 times faster with all chains.
            true if pass.join.applies(Operation::Binary(Binary::Mul)) => b.capabilities.chains,
            // The rows overlap each other, so more chains would only add joins.
            true if self.known_len.is_some() && pass.join.cost() > pass.step.cost() => 1,
            true => b.capabilities.chains / 2,
        };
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
            scan,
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

        fold_in_batches(b, pass, lanes, pieces_per_row, |b, slots, batch| {
            let left = b.counter(batch);
            for together in [self.rows_together].into_iter().chain((self.rows_together > 1).then_some(1)) {
                b.count_down(left, together, together, |b| {
                    let own = PieceCursors { elements: rows.clone(), context: context.clone(), slot: slots.to_vec() };
                    // The last row uses the cursors that go on.
                    let mut places = Vec::new();
                    for _ in 1..together {
                        places.push(own.fork(b));
                        Cursor::next_row(b, &rows);
                        own.skip_pieces(b, pieces_per_row, 0, lanes);
                    }
                    let elements = if self.known_len.is_some() { rows.clone() } else { Cursor::fork(b, &rows) };
                    places.push(PieceCursors { elements, ..own });
                    self.fold_rows(b, &folder, &places, len);
                    Cursor::next_row(b, &rows);
                });
            }
        });
    }

    /// Stages every piece of the row at each of `places`, and moves its context and slot past them. Its elements move too,
    /// unless the length is known.
    fn fold_rows(&self, b: &mut Builder, folder: &PieceFolder, places: &[PieceCursors], len: Int) {
        let piece_len = if self.known_len.is_some() { 0 } else { self.block };
        let advance = |b: &mut Builder, places: &[PieceCursors], pieces: Int| {
            places.iter().for_each(|place| place.skip_pieces(b, pieces, piece_len, folder.lanes));
        };
        if self.known_len.is_some() {
            self.fold_pieces(b, folder, places, len);
            return advance(b, places, 1.into());
        }

        let left = b.counter(len);
        if self.streams > 1 {
            let rounds = b.field(Field::Count);
            b.when(rounds, Condition::Gt, 0, |b| {
                // The last stream uses the row's own cursors, which so end up where the rest of the row starts.
                let (row, mut places) = (places, Vec::new());
                for _ in 1..self.streams {
                    places.push(row[0].fork(b));
                    advance(b, row, rounds);
                }
                places.push(row[0].clone());
                b.repeat(rounds, |b| {
                    let chains = folder.vectors * self.pass.identity.len();
                    let together = if self.pass.step.cost() > LONG_STEP_OPERATIONS {
                        1
                    } else {
                        power_of_two_within(b.capabilities.chains / chains, self.streams)
                    };
                    places.chunks(together).for_each(|places| self.fold_pieces(b, folder, places, self.block.into()));
                    advance(b, &places, 1.into());
                });
                let done = b.mul(rounds, Int::Known(-((self.streams * self.block) as i64)));
                b.advance(left, done);
            });
        }
        b.count_down(left, 1, self.block, |b| {
            let len = b.int(IntOp::Min, left, self.block);
            self.fold_pieces(b, folder, places, len);
            advance(b, places, 1.into());
        });
    }

    fn fold_pieces(&self, b: &mut Builder, folder: &PieceFolder, places: &[PieceCursors], len: Int) {
        if self.prefetches_samples {
            let ahead = b.field(Field::NEXT_TILE);
            for cursor in places.iter().map(|place| place.elements[0]) {
                cursor.prefetch_into(b, Cache::L2, cursor.pointer, ahead, SAMPLES[0]);
            }
        }
        let fold = |b: &mut Builder, len: Int| folder.fold(b, places, len);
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

/// Takes `Rows` rows in batches. `stage_rows` gets the number in a batch, and leaves a vector for each of their pieces at the
/// cursors. Those vectors are folded into `Output`.
pub(super) fn fold_in_batches(
    b: &mut Builder,
    pass: &Pass,
    lanes: usize,
    pieces_per_row: Int,
    stage_rows: impl FnOnce(&mut Builder, &[Cursor], Int),
) {
    let staging = Cursor::open(b, Role::Extra, &pass.fold_types(), Access::CONTIGUOUS);
    let output = Cursor::open(b, Role::Output, &pass.fold_types(), Access::CONTIGUOUS);
    // As many rows at a time as there are lanes, so that their pieces fill whole vectors of folds.
    let all_rows = b.field(Field::Rows);
    let rows_left = b.counter(all_rows);
    b.count_down(rows_left, 1, lanes, |b| {
        let batch = b.int(IntOp::Min, rows_left, lanes);
        let slots = Cursor::fork(b, &staging);
        stage_rows(b, &slots, batch);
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
