//! The loop shapes of CPU kernels, written once for every reducer and target.
//!
//! A kernel is a small function over a tile. Lengths, steps and addresses come in its [`Arguments`], so one kernel
//! serves many shapes, and a caller strings kernels together over tiles that stay in cache.

mod along;
mod arguments;
mod chain;
mod contraction;
mod cursor;
mod extreme;
mod map;
mod piece;
mod ragged;
mod tile_loop;
mod transpose;

pub use along::Along;
pub use arguments::{Arguments, Field, Role, Stream, argument_words, base_words};
pub use chain::{Chain, Subtree};
pub use contraction::{RegisterTile, TileAlongK, TileAlongN};
pub use extreme::ExtremeScan;
pub use map::{Map, Operand};
pub use ragged::{Gather, OVERREAD, RaggedAcross, RaggedAlong};
pub use transpose::Transpose;

use foldsmith_balancer::tuning::LONG_STEP_OPERATIONS;

use crate::scalar::Function;
use crate::vector::{Builder, Capabilities, Program, Value};

/// Everything that a kernel is specialised on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Kernel {
    Along(Along),
    Chain(Chain),
    Map(Map),
    Transpose(Transpose),
    TileAlongK(TileAlongK),
    TileAlongN(TileAlongN),
    Gather(Gather),
    RaggedAlong(RaggedAlong),
    RaggedAcross(RaggedAcross),
}

impl Kernel {
    /// Writes the kernel's loops for a target.
    pub fn build(&self, capabilities: Capabilities) -> Program {
        let mut builder = Builder::new(capabilities);
        match self {
            Self::Along(along) => along.build(&mut builder),
            Self::Chain(chain) => chain.build(&mut builder),
            Self::Map(map) => map.build(&mut builder),
            Self::Transpose(transpose) => transpose.build(&mut builder),
            Self::TileAlongK(tile) => tile.build(&mut builder),
            Self::TileAlongN(tile) => tile.build(&mut builder),
            Self::Gather(gather) => gather.build(&mut builder),
            Self::RaggedAlong(along) => along.build(&mut builder),
            Self::RaggedAcross(across) => across.build(&mut builder),
        }
        builder.finish()
    }
}

/// The largest power of two from 1 to `most` that is not above `value`.
fn power_of_two_within(value: usize, most: usize) -> usize {
    1 << value.clamp(1, most).ilog2()
}

/// How many copies of a step to interleave. A long chain of dependent operations would fill the core's scheduler
/// before the next chain got in; a short one needs no help, and interleaving costs registers.
fn side_by_side(step: &Function, capabilities: Capabilities) -> usize {
    if step.cost() < LONG_STEP_OPERATIONS { 1 } else { power_of_two_within(capabilities.vector_registers / 7, 4) }
}

/// Turns each two tuples into the even and the odd lanes of both.
fn pair(b: &mut Builder, tuples: &mut [Tuple]) {
    for [low, high] in tuples.as_chunks_mut().0 {
        for (low, high) in low.iter_mut().zip(high) {
            [*low, *high] = b.deinterleave(&[*low, *high]).try_into().expect("there are as many");
        }
    }
}

/// Undoes [`pair`].
fn unpair(b: &mut Builder, tuples: &mut [Tuple]) {
    for [even, odd] in tuples.as_chunks_mut().0 {
        even.iter_mut().zip(odd).for_each(|(even, odd)| [*even, *odd] = b.interleave(*even, *odd));
    }
}

/// A vector for each word.
type Tuple = Vec<Value>;
