//! Loads and stores at any step between lanes, whole or in part. None touches a byte outside its elements' span.

use foldsmith_balancer::tuning::SHUFFLED_ELEMENTS;

use super::{Builder, Cache, Class, Condition, Int, IntOp, Op, Reg, Value};
use crate::scalar::{Scalar, Type};

/// The widest vector whose lanes can be loaded and stored one by one.
const LANE_ACCESS_BYTES: usize = 16;

/// A place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    base: Reg,
    offset: i32,
}

impl From<Reg> for Address {
    fn from(base: Reg) -> Self {
        Self { base, offset: 0 }
    }
}

/// The first few lanes of a vector: fewer than all, perhaps none.
#[derive(Clone, Copy, Debug)]
pub struct Tail {
    count: Int,
    /// For elements of 1, 2, 4 and 8 bytes. Those that nothing uses are removed as dead code.
    masks: [Option<Value>; 4],
}

impl Builder {
    /// The address `bytes` further.
    pub fn offset(&mut self, address: impl Into<Address>, bytes: impl Into<Int>) -> Address {
        let (address, bytes) = (address.into(), bytes.into());
        if let Int::Known(bytes) = bytes
            && let Ok(offset) = i32::try_from(bytes + i64::from(address.offset))
        {
            return Address { offset, ..address };
        }
        let base = self.add(address.base, bytes);
        Address { base: self.in_register(base), ..address }
    }

    /// The address of element `index`, where each has `size` bytes.
    pub fn index(&mut self, base: Reg, index: Int, size: usize) -> Reg {
        let scale = (1 << size.trailing_zeros()).min(8);
        let scaled = self.mul(index, size / scale);
        let scaled = self.in_register(scaled);
        self.define(Class::Int, Op::Index(scale.ilog2() as u8), Type::I64, 1, &[base, scaled]).reg
    }

    /// Loads a `U16`, a `U32` or a `U64`.
    pub(crate) fn load_int(&mut self, at: impl Into<Address>, ty: Type) -> Int {
        let at = at.into();
        self.define(Class::Int, Op::LoadInt(at.offset), ty, 1, &[at.base]).reg.into()
    }

    /// A gather of values that have `words` elements each. It reads the next indices, and gives one vector for each word.
    pub fn load_indexed(
        &mut self,
        base: Reg,
        indices: Address,
        index: Type,
        ty: Type,
        words: usize,
        lanes: usize,
    ) -> Vec<Value> {
        let width = lanes.min(LANE_ACCESS_BYTES / ty.size());
        let mut parts = vec![Vec::<Value>::new(); words];
        let mut pair = None;
        for lane in 0..lanes {
            let at = self.offset(indices, lane * index.size());
            // Loads are what bounds this: two indices in one are 1.2 times faster on Zen 3.
            let number = match pair.take() {
                Some(both) => self.int(IntOp::ShiftRightUnsigned, both, 32),
                None if index == Type::U32 && lanes > 1 => {
                    let both = *pair.insert(self.load_int(at, Type::U64));
                    self.int(IntOp::And, both, u32::MAX as usize)
                }
                None => self.load_int(at, index),
            };
            let value = self.index(base, number, words * ty.size());
            for (word, parts) in parts.iter_mut().enumerate() {
                let (at, so_far) = (self.offset(value, word * ty.size()), parts.pop_if(|_| lane % width > 0));
                parts.push(self.load_lane(at, ty, width, lane % width, so_far));
            }
        }
        parts.into_iter().map(|parts| self.concat_all(parts)).collect()
    }

    /// Fills a lane of a narrow vector whose lower lanes are those of `so_far`.
    fn load_lane(&mut self, at: Address, ty: Type, lanes: usize, lane: usize, so_far: Option<Value>) -> Value {
        match so_far.filter(|_| lane > 0) {
            Some(part) => self.vector(Op::LoadLane(at.offset, lane as u8), ty, lanes, &[at.base, part.reg]),
            None => Value { lanes, ..self.load_whole(at, ty, 1) },
        }
    }

    fn concat_all(&mut self, mut parts: Vec<Value>) -> Value {
        while parts.len() > 1 {
            parts = parts.chunks(2).map(|pair| self.concat(pair[0], pair[1])).collect();
        }
        parts[0]
    }

    /// Prepares for accesses to the first `count` of `lanes`.
    pub fn tail(&mut self, count: Int, lanes: usize) -> Tail {
        let masks = [1, 2, 4, 8].map(|size| {
            let ty = Type::integer(size, true);
            let wanted =
                lanes <= self.lanes_of(size) && (self.has(Op::LoadMasked(0), ty) || self.has(Op::StoreMasked(0), ty));
            wanted.then(|| self.first_lanes(count, ty, lanes))
        });
        Tail { count, masks }
    }

    fn mask_for(&self, op: Op, ty: Type, tail: &Tail) -> Option<Reg> {
        tail.masks[ty.size().ilog2() as usize].filter(|_| self.has(op, ty.signed())).map(|mask| mask.reg)
    }

    /// Hints that the cache line at `address` will soon be read.
    pub fn prefetch(&mut self, address: Address, cache: Cache) {
        self.push(Op::Prefetch(address.offset, cache), Type::U8, 1, None, &[address.base]);
    }

    /// Loads `lanes` elements that lie side by side.
    pub fn load_whole(&mut self, at: impl Into<Address>, ty: Type, lanes: usize) -> Value {
        let at = at.into();
        self.vector(Op::Load(at.offset), ty, lanes, &[at.base])
    }

    /// Stores the lanes side by side.
    pub fn store_whole(&mut self, at: impl Into<Address>, value: Value) {
        let at = at.into();
        self.push(Op::Store(at.offset), value.ty, value.lanes, None, &[at.base, value.reg]);
    }

    /// Loads elements that are `step` bytes apart. Lanes beyond `tail` are unspecified. With a step of 0, the one
    /// element must exist even if the tail is empty.
    pub fn load(&mut self, at: Address, step: Int, ty: Type, lanes: usize, tail: Option<&Tail>) -> Value {
        let elements = if let Int::Known(step) = step { Some(step / ty.size() as i64) } else { None };
        match (elements, tail) {
            (Some(0), _) => self.vector(Op::LoadSplat(at.offset), ty, lanes, &[at.base]),
            (Some(1), None) => self.load_whole(at, ty, lanes),
            (Some(1), Some(tail)) => match self.mask_for(Op::LoadMasked(0), ty, tail) {
                Some(mask) => self.vector(Op::LoadMasked(at.offset), ty, lanes, &[at.base, mask]),
                None => self.load_in_pieces(at, ty, lanes, tail.count),
            },
            (Some(step), None) if step.unsigned_abs() as usize * SHUFFLED_ELEMENTS <= lanes.max(SHUFFLED_ELEMENTS) => {
                self.load_and_pick(at, step, ty, lanes)
            }
            _ => self.gather(at, step, ty, lanes, tail.map_or(lanes.into(), |tail| tail.count)),
        }
    }

    /// Loads `count` adjacent elements for each of `lanes` places that are `step` bytes apart, and gives a vector for each
    /// of the `count`, which is a power of two. That takes one load for each place, where a gather takes `count`.
    pub fn load_transposed(&mut self, mut at: Address, step: Int, ty: Type, [count, lanes]: [usize; 2]) -> Vec<Value> {
        let mut pieces = vec![Vec::new(); count];
        for lane in 0..lanes {
            pieces[lane % count].push(self.load_whole(at, ty, count));
            at = self.offset(at, step);
        }
        let mut vectors: Vec<Value> = pieces.into_iter().map(|pieces| self.concat_all(pieces)).collect();
        self.transpose_squares(&mut vectors);
        vectors
    }

    /// Loads `lanes` rows of `count` elements that follow each other without a gap, and gives a vector for each of the `count`.
    pub fn load_interleaved(&mut self, at: Address, ty: Type, [count, lanes]: [usize; 2]) -> Vec<Value> {
        let load = |vector: usize| {
            let at = self.offset(at, vector * lanes * ty.size());
            self.load_whole(at, ty, lanes)
        };
        let vectors: Vec<Value> = (0..count).map(load).collect();
        self.deinterleave(&vectors)
    }

    /// Stores the lanes, or only those of `tail`, `step` bytes apart.
    pub fn store(&mut self, at: Address, step: Int, value: Value, tail: Option<&Tail>) {
        match tail {
            _ if step != value.ty.size().into() => {
                self.scatter(at, step, value, tail.map_or(value.lanes.into(), |tail| tail.count))
            }
            None => self.store_whole(at, value),
            Some(tail) => match self.mask_for(Op::StoreMasked(0), value.ty, tail) {
                Some(mask) => {
                    self.push(Op::StoreMasked(at.offset), value.ty, value.lanes, None, &[at.base, value.reg, mask])
                }
                None => self.store_in_pieces(at, value, tail.count),
            },
        }
    }

    /// A tail is accessed in one piece for each set bit of `count`, largest first. This is the address of one piece.
    fn piece(&mut self, at: Address, ty: Type, count: Int, bit: usize) -> Address {
        let before = self.int(IntOp::And, count, Int::Known(-2 * bit as i64));
        let bytes = self.mul(before, ty.size());
        self.offset(at, bytes)
    }

    /// Loads a tail with one load for each set bit of `count`. Each piece is put in front of the smaller ones.
    fn load_in_pieces(&mut self, at: Address, ty: Type, lanes: usize, count: Int) -> Value {
        let zeros = self.constant(Scalar::from_bits(ty, 0), lanes);
        let loaded = self.variables(&[zeros]);
        for bit in (0..lanes.ilog2()).map(|power| 1 << power) {
            let is_set = self.int(IntOp::And, count, bit);
            let is_first = bit == 1 || matches!(count, Int::Known(count) if count & (bit as i64 - 1) == 0);
            self.when(is_set, Condition::Ne, 0, |b| {
                let at = b.piece(at, ty, count, bit);
                let piece = b.load_whole(at, ty, bit);
                let joined = if is_first { piece } else { b.concat(piece, loaded[0]) };
                b.assign(&loaded, &[joined]);
            });
        }
        loaded[0]
    }

    fn store_in_pieces(&mut self, at: Address, value: Value, count: Int) {
        let rest = self.variables(&[value]);
        for bit in (0..value.lanes.ilog2()).rev().map(|power| 1 << power) {
            let is_set = self.int(IntOp::And, count, bit);
            self.when(is_set, Condition::Ne, 0, |b| {
                let at = b.piece(at, value.ty, count, bit);
                b.store_whole(at, Value { lanes: bit, ..rest[0] });
                if bit > 1 {
                    let upper = b.slice(rest[0], bit, bit);
                    b.assign(&rest, &[upper]);
                }
            });
        }
    }

    /// For a small `step`, in elements: loads the whole span, and shuffles the wanted elements together.
    fn load_and_pick(&mut self, at: Address, step: i64, ty: Type, lanes: usize) -> Value {
        let (reach, width) = (step * (lanes as i64 - 1), lanes as i64);
        let (lowest, last_start) = (reach.min(0), reach.max(0) + 1 - width);
        // What has been loaded so far, and the element that it starts with until a shuffle has picked from it.
        let mut picked: Option<(Value, Option<i64>)> = None;
        let mut covered = lowest;
        for start in (0..step.abs()).map(|vector| (lowest + vector * width).min(last_start)) {
            let at = self.offset(at, Int::Known(start * ty.size() as i64));
            let vector = self.load_whole(at, ty, lanes);
            let (earlier, earlier_start) = picked.unwrap_or((vector, None));
            let origin = |lane: usize| match lane as i64 * step {
                element if element < covered => {
                    Some((1, earlier_start.map_or(lane, |start| (element - start) as usize)))
                }
                element => (element < start + width).then(|| (0, (element - start) as usize)),
            };
            let waits_for_next = picked.is_none() && step.abs() > 1;
            picked = Some(if waits_for_next {
                (vector, Some(start))
            } else {
                (self.shuffle(vector, earlier, lanes, origin), None)
            });
            covered = start + width;
        }
        picked.expect("the step is not 0").0
    }

    /// Visits the addresses of the first `count` of `lanes`.
    fn each_lane(
        &mut self,
        mut at: Address,
        step: Int,
        lanes: usize,
        count: Int,
        mut visit: impl FnMut(&mut Self, usize, Address),
    ) {
        let done = matches!(count, Int::Reg(_)).then(|| self.label());
        for lane in 0..lanes {
            match (count, done) {
                (Int::Reg(count), Some(done)) if lane + 1 < lanes => self.branch(count, Condition::Le, lane, done),
                (Int::Known(count), _) if (lane as i64) < count => {}
                _ => break,
            }
            visit(self, lane, at);
            at = self.offset(at, step);
        }
        done.into_iter().for_each(|done| self.place(done));
    }

    fn gather(&mut self, at: Address, step: Int, ty: Type, lanes: usize, count: Int) -> Value {
        let width = lanes.min(LANE_ACCESS_BYTES / ty.size());
        let zeros = self.constant(Scalar::from_bits(ty, 0), width);
        let mut parts = vec![zeros; lanes / width];
        let is_branchy = matches!(count, Int::Reg(_));
        if is_branchy {
            parts = self.variables(&parts);
        }
        self.each_lane(at, step, lanes, count, |b, lane, at| {
            let part = &mut parts[lane / width];
            let filled = b.load_lane(at, ty, width, lane % width, Some(*part));
            if is_branchy { b.assign(&[*part], &[filled]) } else { *part = filled }
        });
        self.concat_all(parts)
    }

    fn scatter(&mut self, at: Address, step: Int, value: Value, count: Int) {
        let width = value.lanes.min(LANE_ACCESS_BYTES / value.ty.size());
        let mut part = value;
        self.each_lane(at, step, value.lanes, count, |b, lane, at| match lane % width {
            0 => {
                part = b.slice(value, lane, width);
                b.store_whole(at, Value { lanes: 1, ..part });
            }
            within => b.push(Op::StoreLane(at.offset, within as u8), part.ty, width, None, &[at.base, part.reg]),
        });
    }
}
