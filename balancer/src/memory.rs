//! Reserves ("books") scratch memory during planning, so that a call allocates nothing.

use crate::tier::ScratchCapacity;
use crate::tuning::{LEAST_TRANSPOSED_TILE, MOST_PIECES, NARROW_BATCH, WIDE_ROW_BYTES};
use crate::{Dim, LANES, SymbolicSize, Tier, Tile, Tuple, Walk};

/// Spare tuples after every row or column in scratch, so that kernels there can use whole vectors of any width.
pub const PADDING: usize = 64;
pub(crate) const CACHE_LINE: usize = 64;
const PAGE: usize = 4096;

/// The location of an array of tuples in scratch. Each word of the tuples has a contiguous array of its own, called a
/// column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Columns {
    /// Where the first column starts, in bytes.
    pub offset: usize,
    /// The bytes from one column to the next.
    pub pitch: usize,
}

/// Hands out consecutive pieces of scratch, each aligned to a cache line.
#[derive(Default)]
pub(crate) struct Ledger {
    pub bytes: usize,
}

impl Ledger {
    pub fn book(&mut self, tuple: Tuple, len: usize) -> Columns {
        let mut pitch = ((len + PADDING) * tuple.word_bytes).next_multiple_of(CACHE_LINE);
        // Columns a whole number of pages apart would compete for the same cache sets.
        if pitch.is_multiple_of(PAGE) {
            pitch += CACHE_LINE;
        }
        let columns = Columns { offset: self.bytes, pitch };
        self.bytes += tuple.words * pitch;
        columns
    }
}

/// A tier's buffers in each thread's scratch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TierMemory {
    /// The elements, if the tier is fed.
    pub feed: Columns,
    /// What is known of each block without looking at it.
    pub block_info: Columns,
    /// For a narrow walk, the lane of each column.
    pub positions: Columns,
    /// The context that one pass hands to the next. Successive passes alternate between the two buffers.
    pub contexts: [Columns; 2],
    /// Lanes that wait to be folded: a vector for each block of each row in an `Along` walk, and all lanes in a narrow
    /// walk. Elementwise work with a transposed output keeps a tile of that output here, before and after transposing
    /// it.
    pub staging: Columns,
    /// The lowest level of a stack of subtrees that wait to be merged.
    pub stack: Columns,
    /// The bytes from one level of that stack to the next.
    pub stack_step: usize,
    /// The most lanes that kernels use on a row of this tier's working buffers.
    pub vector_lanes: usize,
    pub(crate) room: ScratchCapacity,
}

impl Tier {
    /// Whether the input is contiguous along `y` and the output along `x`, over `lens` that are worth a transposition.
    pub(crate) fn transposes(&self, dims: &[Dim<SymbolicSize>], lens: [usize; 2]) -> bool {
        let (Some(x), Some(y)) = (self.x, self.y) else { return false };
        let crosses = dims[y].input == SymbolicSize::ONE
            && dims[x].output == SymbolicSize::ONE
            && dims[x].input != SymbolicSize::ZERO;
        crosses && lens.iter().all(|&len| len >= LEAST_TRANSPOSED_TILE)
    }

    /// Books buffers of about `budget` bytes, and a feed of `feed_bytes`, for tiles within `x_len` by `y_len` points,
    /// and returns the largest tile.
    pub(crate) fn book(
        &mut self,
        dims: &[Dim],
        [x_len, y_len]: [usize; 2],
        [budget, feed_bytes]: [usize; 2],
        vector_bytes: usize,
        ledger: &mut Ledger,
    ) -> Tile {
        let traits = self.traits;
        let len = self.run_len(dims);
        let in_block = len.min(self.block);
        let full_vector = vector_bytes / traits.element.word_bytes;
        self.memory.vector_lanes =
            if self.walk == Walk::Narrow { full_vector } else { full_vector.min(x_len.next_power_of_two()) };

        // One level for each pending subtree, one for a fold that is yet to be closed, and the pending halves of lanes.
        let subtrees = len.div_ceil(self.block).next_power_of_two().ilog2() as usize + 1;
        let levels = match self.walk {
            Walk::Pack | Walk::Direct => usize::from(self.stages_states),
            Walk::Along | Walk::Narrow => subtrees + 1,
            Walk::Wide => subtrees + 1 + if traits.exact { 0 } else { LANES.ilog2() as usize },
        };
        let extras = if self.walk == Walk::Pack { 0 } else { 2 + 2 * usize::from(traits.has_contexts()) };
        let staged = Tuple { word_bytes: vector_bytes, ..traits.working };
        let tuple_bytes =
            (levels + extras) * traits.working.bytes() + if self.walk == Walk::Along { staged.bytes() } else { 0 };
        let wanted = match self.walk {
            Walk::Along | Walk::Direct => MOST_PIECES,
            Walk::Narrow => x_len.max(MOST_PIECES),
            _ => WIDE_ROW_BYTES / traits.lane_bytes,
        };
        let share = budget / (1 + usize::from(self.fed) + usize::from(self.walk == Walk::Narrow));
        let lane_buffers = 1 + 2 * usize::from(traits.has_contexts()) + usize::from(traits.positional);
        let room = ScratchCapacity {
            working: wanted.min(share / tuple_bytes.max(1)).max(1).next_multiple_of(PADDING),
            lanes: self
                .lanes_pitch(x_len)
                .max(NARROW_BATCH)
                .min(share / lane_buffers / traits.working.bytes())
                .max(2 * PADDING)
                / PADDING
                * PADDING,
            feed: (feed_bytes / traits.element.bytes()).max(in_block),
        };

        // A small problem books only what its one tile needs. Smaller shapes of a dynamic one then fit that too.
        let tile = self.tile(dims, x_len, y_len, room);
        let blocks = self.band.map_or(len.min(tile.chunk), |band| band.window).div_ceil(self.block);
        let working = match self.walk {
            Walk::Along => tile.x * blocks,
            Walk::Direct | Walk::Pack if !self.stages_states => 0,
            _ => self.row_pitch(tile.x) * tile.y * blocks,
        };
        let lanes = if self.walk == Walk::Narrow { self.lanes_pitch(tile.x) * tile.y * blocks } else { working };
        let feed = match self.band {
            Some(band) => band.rows * band.pitch(),
            None if self.fed => tile.x * tile.y * len.min(tile.chunk),
            None => 0,
        };

        let memory = &mut self.memory;
        memory.room = ScratchCapacity { working, lanes, feed };
        if self.fed {
            memory.feed = ledger.book(traits.element, feed);
        }
        let has_passes = levels > 0 && self.walk != Walk::Direct;
        if has_passes {
            memory.block_info = ledger.book(traits.working, working);
        }
        if self.walk == Walk::Narrow && traits.positional {
            memory.positions = ledger.book(Tuple { words: 1, ..traits.working }, lanes);
        }
        if has_passes && traits.has_contexts() {
            memory.contexts = [(); 2].map(|()| ledger.book(traits.working, lanes));
        }
        match self.walk {
            Walk::Along => memory.staging = ledger.book(staged, working),
            Walk::Narrow => memory.staging = ledger.book(traits.working, lanes),
            _ => {}
        }
        if levels > 0 {
            memory.stack = ledger.book(traits.working, working);
            memory.stack_step = ledger.bytes - memory.stack.offset;
            ledger.bytes += (levels - 1) * memory.stack_step;
        }
        tile
    }
}
