//! Pointers into the columns of a stream.

use foldsmith_balancer::Access;

use super::Role;
use crate::scalar::{Binary, Shift, Type};
use crate::vector::{Address, Builder, Cache, Int, Reg, Tail, Value};

/// A pointer into one column, and the column's steps in bytes.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub ty: Type,
    pub pointer: Reg,
    pub x_step: Int,
    pub y_step: Int,
    pub source_step: Int,
}

impl Cursor {
    /// A cursor at the start of each column of a stream.
    pub fn open(b: &mut Builder, role: Role, types: &[Type], access: Access) -> Vec<Self> {
        if types.is_empty() {
            return Vec::new();
        }
        let [mut column, pitch, offset, x_step, y_step, source_step] = b.stream(role);
        let x_step = if let Access::Step(step) = access { Int::Known(step as i64) } else { x_step };
        let mut cursors = Vec::with_capacity(types.len());
        for words in types.chunk_by(|a, b| a.size() == b.size()) {
            let [offset, x_step, y_step, source_step] =
                [offset, x_step, y_step, source_step].map(|elements| b.mul(elements, words[0].size()));
            for &ty in words {
                let start = b.add(column, offset);
                cursors.push(Self { ty, pointer: b.counter(start), x_step, y_step, source_step });
                column = b.add(column, pitch);
            }
        }
        cursors
    }

    /// A cursor for each word of an element. The last words come from the `further` streams, one from each.
    pub fn open_elements(b: &mut Builder, types: &[Type], access: Access, further: &[Access]) -> Vec<Self> {
        let (own, others) = types.split_at(types.len() - further.len());
        let mut cursors = Self::open(b, Role::Input, own, access);
        for ((number, &ty), &access) in (0..).zip(others).zip(further) {
            cursors.extend(Self::open(b, Role::Further(number), &[ty], access));
        }
        cursors
    }

    /// The element at the cursor in all `lanes`, if that is what any load from this row gives.
    pub fn load_if_broadcast(&self, b: &mut Builder, lanes: usize) -> Option<Value> {
        (self.x_step == Int::Known(0)).then(|| self.load(b, 0, lanes, None))
    }

    /// Cursors at the same places that move on their own.
    pub fn fork(b: &mut Builder, cursors: &[Self]) -> Vec<Self> {
        cursors.iter().map(|cursor| Self { pointer: b.counter(cursor.pointer), ..*cursor }).collect()
    }

    /// Moves each cursor `columns` to the right.
    pub fn advance(b: &mut Builder, cursors: &[Self], columns: impl Into<Int> + Copy) {
        for cursor in cursors {
            let bytes = b.mul(cursor.x_step, columns);
            b.advance(cursor.pointer, bytes);
        }
    }

    /// Moves each cursor a row down.
    pub fn next_row(b: &mut Builder, cursors: &[Self]) {
        cursors.iter().for_each(|cursor| b.advance(cursor.pointer, cursor.y_step));
    }

    /// The address `columns` to the right of `from`.
    pub fn beside(&self, b: &mut Builder, from: impl Into<Address>, columns: impl Into<Int>) -> Address {
        let bytes = b.mul(self.x_step, columns);
        b.offset(from, bytes)
    }

    /// Loads `lanes` elements, from `columns` to the right.
    pub fn load(&self, b: &mut Builder, columns: impl Into<Int>, lanes: usize, tail: Option<&Tail>) -> Value {
        let at = self.beside(b, self.pointer, columns);
        b.load(at, self.x_step, self.ty, lanes, tail)
    }

    /// Loads two vectors of `lanes` contiguous `BF16`s at once. [`widened_half`] takes them apart.
    pub fn load_pairs(&self, b: &mut Builder, columns: usize, lanes: usize) -> Value {
        let at = self.beside(b, self.pointer, columns);
        b.load_whole(at, Type::U32, lanes)
    }

    /// For a cursor that counts instead of pointing: its values as `ty`, from `columns` to the right.
    pub fn count(&self, b: &mut Builder, columns: usize, ty: Type, lanes: usize) -> Value {
        let further = b.mul(self.x_step, columns);
        let first = b.add(self.pointer, further);
        let (first, step, numbers) =
            (b.splat(first, ty, lanes), b.splat(self.x_step, ty, lanes), b.lane_numbers(ty, lanes));
        let steps = if self.x_step == Int::Known(0) { step } else { b.binary(Binary::Mul, numbers, step) };
        b.binary(Binary::Add, first, steps)
    }

    /// Stores `value`, from `columns` to the right.
    pub fn store(&self, b: &mut Builder, columns: usize, value: Value, tail: Option<&Tail>) {
        let at = self.beside(b, self.pointer, columns);
        b.store(at, self.x_step, value, tail);
    }

    /// Prefetches the lines that are `ahead` bytes past the next `columns` from `from`, if those are close together.
    pub fn prefetch(&self, b: &mut Builder, from: impl Into<Address>, ahead: Int, columns: usize) {
        self.prefetch_into(b, b.capabilities.prefetching.cache(), from, ahead, columns);
    }

    /// The same into a given cache, whatever the core.
    pub fn prefetch_into(&self, b: &mut Builder, cache: Cache, from: impl Into<Address>, ahead: Int, columns: usize) {
        let Int::Known(step @ 1..) = self.x_step else { return };
        let start = b.offset(from, ahead);
        for line in (0..step as usize * columns).step_by(b.capabilities.cache_line) {
            let at = b.offset(start, line);
            b.prefetch(at, cache);
        }
    }
}

/// The even or the odd ones among [pairs](Cursor::load_pairs) of `BF16`s, as `F32`s. The former is the upper half of the latter, so
/// that takes one operation.
pub(super) fn widened_half(b: &mut Builder, pairs: Value, is_odd: bool) -> Value {
    let upper_half = b.pattern(pairs, 0xffff_0000);
    if is_odd { b.binary(Binary::And, pairs, upper_half) } else { b.shift(Shift::Left, pairs, 16) }.bitcast(Type::F32)
}
