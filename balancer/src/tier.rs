//! A tier of a CPU plan reduces one run, for a tile of results at a time. Its states are the next tier's elements.

use std::ops::Range;

use crate::memory::{PADDING, TierMemory};
use crate::tuning::*;
use crate::walk::{Candidate, Choice};
use crate::{BLOCK, Band, Dim, Joined, LANES, SymbolicSize, Traits, Walk};

/// How the lanes of a vector lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// The lanes are this many elements apart, which is compiled into the kernel. 1 is contiguous, and 0 is a
    /// broadcast.
    Step(isize),
    /// The distance between lanes is an argument of the kernel.
    Strided,
}

impl Access {
    /// The lanes are adjacent in memory.
    pub const CONTIGUOUS: Self = Self::Step(1);
    /// One element for all lanes.
    pub const BROADCAST: Self = Self::Step(0);

    /// The access for lanes that are `step` elements apart.
    pub fn of(step: SymbolicSize) -> Self {
        step.known().filter(|step| step.unsigned_abs() <= KNOWN_STEP).map_or(Self::Strided, Self::Step)
    }
}

/// The loops over one run. Fields that name a dimension are positions in [`Phase::dims`](crate::Phase::dims).
#[derive(Clone, Debug, PartialEq)]
pub struct Tier {
    /// How the vectors lie over the run.
    pub walk: Walk,
    /// The run's dimensions. Empty for `Pack`.
    pub run: Range<usize>,
    /// The tile's first dimension outside the run. An `Along` walk has a row for each of its points; in the other
    /// walks, vectors lie along it.
    pub x: Option<usize>,
    /// The tile's second dimension outside the run, which lets one kernel call cover several rows of `x`.
    pub y: Option<usize>,
    /// The dimensions outside the run that the tier takes as one.
    pub joined: Joined,
    /// Whether the elements come from the tier before, through a buffer in scratch that is called the *feed*.
    pub fed: bool,
    /// Whether the elements are states.
    pub over_states: bool,
    /// How elements are loaded.
    pub input: Access,
    /// How results are stored along `x`.
    pub output: Access,
    /// The run's length, if no call changes it.
    pub known_len: Option<usize>,
    /// The elements in a block.
    pub block: usize,
    /// Whether a direct walk stores its states in scratch before it finishes them. Their scales then tell whether a
    /// [retry](Traits::retries) is needed, which a single kernel would have to compute always.
    pub stages_states: bool,
    /// Set if the run is packed in bands, and not a chunk at a time.
    pub band: Option<Band>,
    /// The tier's part of each thread's scratch.
    pub memory: TierMemory,
    pub(crate) traits: Traits,
    pub(crate) candidates: Vec<Candidate>,
}

/// The size of the part of a problem that a tier reduces at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tile {
    /// The number of points along [`Tier::x`].
    pub x: usize,
    /// The number of points along [`Tier::y`].
    pub y: usize,
    /// The number of elements of the run. It is a block times a power of two, so that a chunk is a subtree of the
    /// order.
    pub chunk: usize,
}

/// The sizes of a tier's buffers in scratch, which limit the size of its tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ScratchCapacity {
    /// Tuples in each working buffer.
    pub working: usize,
    /// Tuples in each buffer that a narrow walk keeps all lanes in.
    pub lanes: usize,
    /// Elements in the buffer that feeds the tier.
    pub feed: usize,
}

impl Tier {
    /// Picks the loops over the run of `choice`. `consumer` is the tier that this one feeds.
    pub(crate) fn choose(choice: &Choice, over_states: bool, fed: bool, consumer: Option<&Self>) -> Self {
        let (symbolic_dims, run) = (choice.symbolic_dims, choice.run.clone());
        let candidates = if run.is_empty() {
            vec![choice.pack()]
        } else if fed {
            vec![choice.fed()]
        } else {
            choice.in_memory()
        };
        let Candidate { walk, x, .. } = candidates[0];
        let lanes_along = if walk == Walk::Along { Some(run.start) } else { x };
        Self {
            walk,
            x,
            y: choice.second(walk, x),
            joined: Joined::default(),
            fed,
            over_states,
            input: lanes_along.filter(|_| !fed).map_or(Access::CONTIGUOUS, |dim| Access::of(symbolic_dims[dim].input)),
            output: match (x, consumer) {
                (Some(x), None) => Access::of(symbolic_dims[x].output),
                (Some(_), Some(consumer)) if x != consumer.contiguous_in_feed() => Access::Strided,
                _ => Access::CONTIGUOUS,
            },
            known_len: choice.known_len(),
            block: Self::block_for(walk, choice.traits),
            stages_states: false,
            band: None,
            memory: TierMemory::default(),
            traits: choice.traits,
            candidates,
            run,
        }
    }

    fn block_for(walk: Walk, traits: Traits) -> usize {
        match walk {
            Walk::Along | Walk::Narrow if traits.exact => {
                BLOCK.max(EXACT_BLOCK_BYTES / traits.element.bytes().next_power_of_two())
            }
            Walk::Wide if traits.exact && traits.passes > 1 => REVISITED_ROWS,
            Walk::Wide if traits.exact => EXACT_ROWS,
            _ => BLOCK,
        }
    }

    /// Threads share a run in whole blocks. An exact reducer's blocks of a narrow matrix can hold megabytes, and so leave
    /// the threads nothing to share but columns, which makes two slower than one. This halves them as far as is needed.
    pub(crate) fn shorten_blocks_for(&mut self, threads: usize, dims: &[Dim], columns: usize) {
        if threads == 1 || self.walk != Walk::Narrow {
            return;
        }
        let rows_in_unit = self.run_len(dims) / (threads * UNITS_PER_THREAD / 4);
        let least_rows = SHARED_BLOCK_BYTES / (columns * self.traits.element.bytes()).max(1);
        self.block = self.block.min(1 << rows_in_unit.max(least_rows).max(BLOCK).ilog2());
    }

    /// The length of the run.
    pub fn run_len(&self, dims: &[Dim]) -> usize {
        dims[self.run.clone()].iter().map(|dim| dim.len as usize).product()
    }

    /// The tuples from one row of a working buffer to the next, for a tile of `columns`.
    pub fn row_pitch(&self, columns: usize) -> usize {
        columns.next_multiple_of(self.memory.vector_lanes)
    }

    /// Like [`row_pitch`](Self::row_pitch), for the buffers in which a narrow walk keeps all lanes.
    pub fn lanes_pitch(&self, columns: usize) -> usize {
        (columns * LANES).next_multiple_of(PADDING) + PADDING
    }

    /// The dimension whose neighbours lie side by side in the buffer that feeds this tier.
    pub(crate) fn contiguous_in_feed(&self) -> Option<usize> {
        if self.walk == Walk::Along { Some(self.run.end - 1) } else { self.x }
    }

    /// Whether the tier needs its elements' indices.
    pub fn is_positional(&self) -> bool {
        self.traits.positional
    }

    /// Whether, along a row of `len` elements, only the best block gets the later passes.
    pub fn elects_a_block(&self, len: usize) -> bool {
        self.traits.ranks_blocks && len > self.block
    }

    /// The largest tile that suits the caches and fits `room`, within `x_len` by `y_len` points.
    pub(crate) fn tile(&self, dims: &[Dim], x_len: usize, y_len: usize, room: ScratchCapacity) -> Tile {
        let len = self.run_len(dims);
        let bytes = self.traits.element.bytes();
        let revisits = self.traits.rereads;
        let in_block = len.min(self.block);
        let fit = |limit: usize, each: usize| (limit / each.max(1)).max(1);
        let fed = |elements: usize| if self.fed { elements.min(room.feed) } else { elements };
        let whole = len.div_ceil(self.block);
        let chunk =
            |blocks: usize| self.block << if blocks >= whole { whole.next_power_of_two() } else { blocks }.ilog2();
        let distance = |dim: Option<usize>| dim.map_or(usize::MAX, |dim| dims[dim].distance());
        // Where `y` lies inside `x`, each of its points revisits the same cache lines.
        let x_limit = if distance(self.y) < distance(self.x) && distance(self.x) != usize::MAX {
            x_len.min(fit(BATCH_TILE_BYTES, distance(self.x).saturating_mul(bytes)).max(PADDING))
        } else {
            x_len
        };
        // Likewise, if `y` is contiguous in the output, each of its points revisits the output's cache lines.
        let written = |dim: Option<usize>| dim.map_or(0, |dim| dims[dim].output.unsigned_abs());
        let x_limit = if self.walk == Walk::Direct && written(self.y) == 1 && written(self.x) > 1 {
            x_limit.min(4 * PADDING)
        } else {
            x_limit
        };

        match self.walk {
            Walk::Along if let Some(band) = self.band => Tile { x: 1, y: 1, chunk: band.chunk },
            Walk::Along => {
                let rereads = (revisits && !self.elects_a_block(len)) || self.input != Access::CONTIGUOUS;
                let elements = fed(if rereads { REVISITED_TILE_BYTES } else { STREAMING_TILE_BYTES } / bytes);
                let chunk = chunk(fit(elements, self.block).min(room.working));
                let (row, pieces) = (len.min(chunk), len.min(chunk).div_ceil(self.block));
                // Rows that are interleaved share their cache lines, and must be read together.
                let interleaved = !self.fed && distance(self.x) < dims[self.run.start].distance();
                let rows = if interleaved { x_limit } else { fit(elements, row) };
                Tile { x: x_limit.min(rows).min(fit(room.working, pieces)), y: 1, chunk }
            }
            Walk::Narrow => {
                let elements = fed(if revisits { REVISITED_COLUMNS_BYTES / 2 } else { STREAMING_TILE_BYTES } / bytes);
                let widest = fit(room.lanes - PADDING, LANES).min(room.working).min(fit(fed(usize::MAX), in_block));
                let x = even_tile(x_len, widest);
                let rows = fit(room.lanes, self.lanes_pitch(x))
                    .min(fit(room.working, self.row_pitch(x)))
                    .min(fit(elements, x * in_block));
                if len > self.block {
                    Tile { x, y: 1, chunk: chunk(rows) }
                } else {
                    Tile { x, y: y_len.min(rows), chunk: self.block }
                }
            }
            Walk::Wide => {
                let row_bytes = if revisits {
                    fit(REVISITED_COLUMNS_BYTES, in_block).max(SHORTEST_ROW_BYTES)
                } else {
                    WIDE_ROW_BYTES
                };
                let widest =
                    fit(row_bytes.min(WIDE_ROW_BYTES), bytes).min(room.working).min(fit(fed(usize::MAX), in_block));
                let x = even_tile(x_limit, widest);
                // Rows that lie inside a step of the run are as good as more columns.
                let is_inside = !self.fed && distance(self.y) < dims[self.run.start].distance();
                let batch =
                    fit(fed(BATCH_TILE_BYTES / bytes), x * in_block).max(if is_inside { widest / x } else { 1 });
                let rows = fit(room.working, self.row_pitch(x)).min(batch);
                Tile { x, y: y_len.min(rows), chunk: self.block }
            }
            Walk::Direct | Walk::Pack => {
                let states = if self.stages_states { room.working } else { usize::MAX };
                let x = even_tile(x_limit, fit(fed(usize::MAX), in_block).min(states));
                let rows = fit(fed(usize::MAX), x * in_block).min(fit(states, self.row_pitch(x)));
                Tile { x, y: y_len.min(rows), chunk: self.block }
            }
        }
    }
}

/// A tile of at most `limit` that cuts `len` into about equal pieces, each whole vectors if it can.
fn even_tile(len: usize, limit: usize) -> usize {
    // Small tiles are of states, whose words have 4 bytes or more.
    let unit = if limit < PADDING { PADDING / 4 } else { PADDING };
    if len <= limit || limit < unit {
        return len.min(limit);
    }
    len.div_ceil(len.div_ceil(limit / unit * unit)).next_multiple_of(unit)
}
