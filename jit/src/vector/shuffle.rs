//! Patterns that rearrange the bytes of two registers.

use std::cmp::Ordering;

use arrayvec::ArrayVec;

use super::{Builder, MAX_VECTOR_BYTES, Op, Value};

/// Where a piece of a shuffle's result comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pick {
    /// 0 for the first argument, 1 for the second.
    pub source: u8,
    /// The position in it, in pieces.
    pub index: u8,
}

/// The picks that matter, each with its place in the result.
pub fn placed(picks: &[Option<Pick>]) -> impl Iterator<Item = (usize, Pick)> {
    picks.iter().enumerate().filter_map(|(place, pick)| Some((place, (*pick)?)))
}

/// For each byte of the result, its origin, or `None` where anything will do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shuffle(pub ArrayVec<Option<Pick>, MAX_VECTOR_BYTES>);

impl Shuffle {
    /// The same pattern in aligned pieces of `size` bytes, if it keeps those together.
    pub fn pieces(&self, size: usize) -> Option<ArrayVec<Option<Pick>, MAX_VECTOR_BYTES>> {
        let piece = |bytes: &[Option<Pick>]| {
            let mut found = None;
            for (position, byte) in bytes.iter().enumerate() {
                let Some(Pick { source, index }) = *byte else { continue };
                let whole = Pick { source, index: index >> size.ilog2() };
                if usize::from(index) & (size - 1) != position || *found.get_or_insert(whole) != whole {
                    return None;
                }
            }
            Some(found)
        };
        self.0.chunks(size).map(piece).collect()
    }

    /// The bytes of a register that the result, and all that is picked for it, fit in.
    pub fn span(&self) -> usize {
        self.0
            .iter()
            .flatten()
            .map(|pick| usize::from(pick.index) + 1)
            .fold(self.0.len(), usize::max)
            .next_power_of_two()
    }

    /// Whether anything comes from `source`.
    pub fn uses(&self, source: u8) -> bool {
        self.0.iter().flatten().any(|pick| pick.source == source)
    }
}

impl Builder {
    /// A vector of `lanes`, where `origin(lane)` gives 0 for `a` or 1 for `b`, and a lane there.
    pub fn shuffle(
        &mut self,
        a: Value,
        b: Value,
        lanes: usize,
        origin: impl Fn(usize) -> Option<(u8, usize)>,
    ) -> Value {
        let size = a.ty.size();
        let mut bytes = ArrayVec::new();
        for lane in 0..lanes {
            let origin = origin(lane).map(|(source, lane)| (if a.reg == b.reg { 0 } else { source }, lane));
            bytes.extend(
                (0..size).map(|byte| origin.map(|(source, lane)| Pick { source, index: (lane * size + byte) as u8 })),
            );
        }
        let in_place = |(byte, pick): (usize, &Option<Pick>)| {
            pick.is_none_or(|pick| pick == Pick { source: 0, index: byte as u8 })
        };
        if bytes.iter().enumerate().all(in_place) {
            return Value { lanes, ..a };
        }
        let pattern = Shuffle(bytes);
        let known = &mut self.program.shuffles;
        let position = known.iter().position(|other| *other == pattern).unwrap_or_else(|| {
            known.push(pattern);
            known.len() - 1
        });
        self.vector(Op::Shuffle(position as u32), a.ty, lanes, &[a.reg, b.reg])
    }

    /// The lanes of `low`, then those of `high`.
    pub fn concat(&mut self, low: Value, high: Value) -> Value {
        self.shuffle(low, high, 2 * low.lanes, |lane| Some(((lane / low.lanes) as u8, lane % low.lanes)))
    }

    /// The `lanes` lanes from `first` on.
    pub fn slice(&mut self, vector: Value, first: usize, lanes: usize) -> Value {
        self.shuffle(vector, vector, lanes, |lane| Some((0, first + lane)))
    }

    /// Transposes each square that lies across all `vectors`, whose number is a power of two.
    pub fn transpose_squares(&mut self, vectors: &mut [Value]) {
        for group in (0..vectors.len().ilog2()).map(|power| 1 << power) {
            for lower in (0..vectors.len()).filter(|vector| vector & group == 0) {
                [vectors[lower], vectors[lower + group]] =
                    self.transpose(vectors[lower], vectors[lower + group], group);
            }
        }
    }

    /// The lanes of `even` and of `odd` in turn: their lower halves, and then their upper ones.
    pub fn interleave(&mut self, even: Value, odd: Value) -> [Value; 2] {
        [0, even.lanes].map(|first| {
            self.shuffle(even, odd, even.lanes, |lane| Some((((first + lane) % 2) as u8, (first + lane) / 2)))
        })
    }

    /// Deals the lanes of `vectors` out in turn to as many vectors. A factor of two in their number costs one shuffle for
    /// each, and an odd factor `n` costs `n - 1`.
    pub fn deinterleave(&mut self, vectors: &[Value]) -> Vec<Value> {
        let count = vectors.len();
        if count.is_multiple_of(2) {
            let [even, odd] = [0, 1].map(|first| {
                let halves: Vec<Value> = vectors.chunks(2).map(|pair| self.pick(pair, first)).collect();
                self.deinterleave(&halves)
            });
            return even.into_iter().zip(odd).flat_map(<[Value; 2]>::from).collect();
        }
        (0..count).map(|first| self.pick(vectors, first)).collect()
    }

    /// Of the lanes of `n` vectors in a row, every `n`th from `first` on.
    fn pick(&mut self, vectors: &[Value], first: usize) -> Value {
        let lanes = vectors[0].lanes;
        (1..vectors.len()).fold(vectors[0], |picked, next| {
            self.shuffle(picked, vectors[next], lanes, |lane| {
                let element = first + lane * vectors.len();
                match (element / lanes).cmp(&next) {
                    Ordering::Less => Some((0, if next == 1 { element } else { lane })),
                    Ordering::Equal => Some((1, element % lanes)),
                    Ordering::Greater => None,
                }
            })
        })
    }

    /// Transposes 2 x 2 matrices of `group` lanes: the even groups of `a` and `b` in turn, and then their odd groups.
    pub fn transpose(&mut self, a: Value, b: Value, group: usize) -> [Value; 2] {
        [0, group]
            .map(|odd| self.shuffle(a, b, a.lanes, |lane| Some(((lane & group != 0).into(), lane & !group | odd))))
    }
}
