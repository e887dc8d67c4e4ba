//! Scans floats for their minimum or maximum with fewer operations than a step of that pass takes.
//!
//! A step must let a NaN win and order the two zeros, which takes three to five operations on some targets. A scan
//! settles both once, at the end. It leaves a few *candidates* in each lane, among which the lane's extreme is, and the
//! pass then steps through only those.

use super::Tuple;
use super::cursor::Cursor;
use crate::reducer::Pass;
use crate::reducer::extreme::{End, Search};
use crate::scalar::{Binary, Compare, Scalar, Type};
use crate::vector::{Builder, Cache, Capabilities, Condition, Int, IntOp, Op, Value};

/// The pairs of vectors in one iteration of the main loop.
const PAIRS: usize = 4;

/// A scan takes two vectors at a time.
#[derive(Clone, Copy)]
pub struct ExtremeScan {
    ty: Type,
    end: End,
    lanes: usize,
}

impl ExtremeScan {
    /// The scan for `pass`, if that is a plain search among floats and the target gains from one.
    pub fn of(pass: &Pass, capabilities: Capabilities) -> Option<Self> {
        let &[ty] = pass.element_types() else { return None };
        let gains = ty.is_narrow_float() || (ty.is_float() && (capabilities.native)(Op::Ordered, ty));
        let is_search = |&end: &End| pass.step == Search { input: ty, end }.pass().step;
        let end = [End::Min, End::Max].into_iter().filter(|_| gains).find(is_search)?;
        Some(Self { ty, end, lanes: capabilities.vector_bytes / ty.size() })
    }

    /// The elements of a pair of vectors.
    pub(super) fn pair(self) -> usize {
        2 * self.lanes
    }

    /// The vector instructions for each element.
    pub fn operations(self, capabilities: Capabilities) -> f64 {
        let for_pair = if self.ty.is_narrow_float() { 6 } else { 3 + usize::from(!capabilities.mask_registers) };
        for_pair as f64 / self.pair() as f64
    }

    /// Scans `len` elements, at least a pair, at each of `cursors`, and returns the candidates of each.
    pub(super) fn candidates(
        self,
        b: &mut Builder,
        cursors: &[Cursor],
        len: Int,
        ahead: Option<(Cache, Int)>,
    ) -> Vec<Tuple> {
        let pairs = (PAIRS / cursors.len()).max(1);
        // Integer operations have half the latency, and take more registers here.
        let chains = if self.ty.is_narrow_float() { pairs.div_ceil(2) } else { pairs };
        let start = self.start(b);
        let all: Vec<Vec<Tuple>> = cursors.iter().map(|_| (0..chains).map(|_| b.variables(&start)).collect()).collect();
        self.for_each_pair(b, cursors, len, pairs, |b, cursors, pairs| {
            for (cursor, chains) in cursors.iter().zip(&all) {
                if let Some((cache, ahead)) = ahead {
                    cursor.prefetch_into(b, cache, cursor.pointer, ahead, pairs * self.pair());
                }
                for (pair, chain) in (0..pairs).zip(chains.iter().cycle()) {
                    let loaded = self.load_pair(b, cursor, pair);
                    let stepped = self.step(b, chain, loaded);
                    b.assign(chain, &stepped);
                }
            }
        });

        let settle = |(chains, start): (Vec<Tuple>, &Cursor)| {
            let joined = chains.into_iter().reduce(|one, other| self.join(b, &one, &other)).expect("there is a chain");
            if self.ty.is_narrow_float() { joined } else { vec![self.settle(b, &joined, start, len)] }
        };
        all.into_iter().zip(cursors).map(settle).collect()
    }

    /// Writes loops in which `body` takes `most` pairs, or one. The last pair ends where the elements do, and so may meet
    /// some of them again.
    fn for_each_pair(
        self,
        b: &mut Builder,
        starts: &[Cursor],
        len: Int,
        most: usize,
        body: impl Fn(&mut Builder, &[Cursor], usize),
    ) {
        let (cursors, left) = (Cursor::fork(b, starts), b.counter(len));
        b.count_down(left, most * self.pair(), most * self.pair(), |b| {
            body(b, &cursors, most);
            Cursor::advance(b, &cursors, most * self.pair());
        });
        if matches!(len, Int::Known(len) if (len as usize).is_multiple_of(most * self.pair())) {
            return;
        }
        b.count_down(left, 1, self.pair(), |b| {
            let excess = b.int(IntOp::Sub, left, self.pair());
            let back = b.int(IntOp::Min, excess, 0);
            Cursor::advance(b, &cursors, back);
            body(b, &cursors, 1);
            Cursor::advance(b, &cursors, self.pair());
        });
    }

    /// The operator of each word of a chain, and the type in which it works.
    ///
    /// For narrow floats the words are extremes of the bits. As integers, the signed maximum is the highest positive
    /// element, and the unsigned maximum the lowest negative one, with the NaNs beyond both. If all elements have one
    /// sign, the unsigned minimum is the nearest to zero.
    ///
    /// Other floats have their extreme, which ignores NaN and the sign of zero, and a mask of the lanes without a NaN.
    fn operators(self) -> Vec<(Binary, Type)> {
        let [signed, unsigned] = [self.ty.signed(), self.ty.unsigned()];
        match self.end {
            _ if self.ty.is_narrow_float() => {
                vec![(Binary::Max, signed), (Binary::Max, unsigned), (Binary::Min, unsigned)]
            }
            End::Max => vec![(Binary::Larger, self.ty), (Binary::And, signed)],
            End::Min => vec![(Binary::Smaller, self.ty), (Binary::And, signed)],
        }
    }

    /// A chain that has met only the element which loses to all others.
    fn start(self, b: &mut Builder) -> Tuple {
        let loser = if self.end == End::Max { Scalar::lowest(self.ty) } else { Scalar::highest(self.ty) };
        let loser = b.constant(loser, self.lanes);
        match self.ty.is_narrow_float() {
            true => self.operators().into_iter().map(|(_, ty)| loser.bitcast(ty)).collect(),
            false => vec![loser, b.first_lanes(self.lanes.into(), self.ty, self.lanes)],
        }
    }

    fn load_pair(self, b: &mut Builder, cursor: &Cursor, pair: usize) -> [Value; 2] {
        [0, self.lanes].map(|offset| cursor.load(b, pair * self.pair() + offset, self.lanes, None))
    }

    fn step(self, b: &mut Builder, chain: &[Value], [one, other]: [Value; 2]) -> Tuple {
        let step = |(&word, (op, ty)): (&Value, (Binary, Type))| {
            if op == Binary::And {
                return b.ordered(word, one, other);
            }
            let of_pair = b.binary(op, one.bitcast(ty), other.bitcast(ty));
            b.binary(op, word, of_pair)
        };
        chain.iter().zip(self.operators()).map(step).collect()
    }

    fn join(self, b: &mut Builder, one: &[Value], other: &[Value]) -> Tuple {
        one.iter().zip(other).zip(self.operators()).map(|((&one, &other), (op, _))| b.binary(op, one, other)).collect()
    }

    /// The exact extreme of each lane. If one is a zero, that takes a second look at the signs of the elements: a
    /// maximum is negative only if all are, and a minimum if any is.
    fn settle(self, b: &mut Builder, chain: &[Value], start: &Cursor, len: Int) -> Value {
        let (extreme, has_no_nan) = (b.variables(&chain[..1])[0], chain[1]);
        let zero = b.pattern(extreme, 0);
        let is_zero = b.compare(Compare::Eq, extreme, zero);
        let is_any_zero = b.any_lane(is_zero);
        b.when(is_any_zero, Condition::Ne, 0, |b| {
            let (op, restrict, kept) = match self.end {
                End::Max => (Binary::And, Binary::Or, !self.ty.sign_bit()),
                End::Min => (Binary::Or, Binary::And, self.ty.sign_bit()),
            };
            let signs = b.variables(&[extreme]);
            self.for_each_pair(b, &[*start], len, 1, |b, cursors, _| {
                let [one, other] = self.load_pair(b, &cursors[0], 0);
                let of_pair = b.binary(op, one, other);
                let of_all = b.binary(op, signs[0], of_pair);
                b.assign(&signs, &[of_all]);
            });
            let kept = b.pattern(extreme, kept);
            let sign = b.binary(restrict, signs[0], kept);
            let signed = b.binary(op, extreme, sign);
            b.assign(&[extreme], &[signed]);
        });
        let nan = b.constant(Scalar::number(self.ty, f64::NAN), self.lanes);
        b.select(has_no_nan, extreme, nan)
    }
}
