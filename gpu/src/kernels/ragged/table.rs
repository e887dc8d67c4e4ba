//! The blocks of an analysis in device memory.

use foldsmith_balancer::segments::{Analysis, BLOCK_ENTRIES, BLOCK_ROWS, Kind};
use foldsmith_jit::scalar::Type;

use crate::ir::{Array, Builder, Packet, Value};

/// The 32-bit words of a block in the table. The first four are the low halves of `first`, `target` and `extent`, and a
/// word that packs `count`, `rows` and `kind`. The high halves follow.
const WORDS: usize = 8;
/// The size of a block in the table.
pub const BLOCK_BYTES: usize = WORDS * size_of::<u32>();
const ROWS_SHIFT: u8 = BLOCK_ENTRIES.ilog2() as u8 + 1;
const KIND_SHIFT: u8 = ROWS_SHIFT + BLOCK_ROWS.ilog2() as u8 + 1;

/// The blocks that read entries, and then each level of merges.
pub fn block_table(analysis: &Analysis) -> Vec<u32> {
    let blocks = analysis.blocks.iter().chain(analysis.merges.iter().flatten());
    let words = blocks.flat_map(|block| {
        let small = block.count | block.rows << ROWS_SHIFT | (block.kind as usize) << KIND_SHIFT;
        let numbers = [block.first, block.target, block.extent, small].map(|number| number as u64);
        [0, 32].into_iter().flat_map(move |half| numbers.map(|number| (number >> half) as u32))
    });
    words.collect()
}

/// A [`Block`](foldsmith_balancer::segments::Block) in a kernel. `count` and `rows` are `U32`s.
#[derive(Clone, Copy)]
pub(super) struct Block<'b> {
    pub kind: Value<'b>,
    pub first: Value<'b>,
    pub count: Value<'b>,
    pub target: Value<'b>,
    pub rows: Value<'b>,
    pub extent: Value<'b>,
}

impl<'b> Block<'b> {
    /// Loads block `number`. Its `first`, `target` and `extent` get the type of `number`.
    pub fn load(b: &'b Builder, table: Array<'b>, number: Value<'b>) -> Self {
        let [low, high] = [0, WORDS / 2].map(|half| table.load(number * WORDS, half, WORDS / 2, b.truth(true)));
        let large = |position: usize| {
            let half = |packet: &Packet<'b>| packet.get(position).resize(number.ty());
            if number.ty() == Type::U64 { half(&low) | half(&high) << 32 } else { half(&low) }
        };
        let small = low.get(3);
        Self {
            kind: small >> KIND_SHIFT,
            first: large(0),
            count: small & ((1 << ROWS_SHIFT) - 1),
            target: large(1),
            rows: (small & ((1 << KIND_SHIFT) - 1)) >> ROWS_SHIFT,
            extent: large(2),
        }
    }

    pub fn store(self, table: Array<'b>, number: Value<'b>, guard: Value<'b>) {
        let (large, small) =
            ([self.first, self.target, self.extent], self.count | self.rows << ROWS_SHIFT | self.kind << KIND_SHIFT);
        let high = |number: Value<'b>| if number.ty() == Type::U64 { number >> 32 } else { number.number(0) };
        for (half, numbers) in [large, large.map(high)].into_iter().enumerate() {
            let [first, target, extent] = numbers.map(|number| number.resize(Type::U32));
            table.store(number * WORDS, half * WORDS / 2, &[first, target, extent, small], guard);
        }
    }

    /// A launch that does not know the number of blocks takes all that a table has room for. The unused ones are zeros.
    pub fn is_used(self) -> Value<'b> {
        !(self.count | self.rows).eq(0)
    }

    pub fn is(self, kind: Kind) -> Value<'b> {
        self.kind.eq(kind as usize)
    }
}
