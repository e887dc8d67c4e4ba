//! Loops over short rows of unequal length.
//!
//! Each reads `Rows` rows, none longer than a block. `Uniforms` has the low 16 bits of each one's first entry and of the
//! end, and `Position` is the entry at which the other streams start.

mod across;
mod along;
mod gather;

pub use across::RaggedAcross;
pub use along::RaggedAlong;
use foldsmith_balancer::Access;
pub use gather::Gather;

use super::cursor::Cursor;
use super::{Field, Role};
use crate::reducer::{Pass, SAMPLES};
use crate::scalar::Type;
use crate::vector::{Builder, Condition, Int, IntOp, Reg};

/// The elements past the last entry, and the indices, that these kernels may read.
pub const OVERREAD: usize = 64;

fn open_starts(b: &mut Builder) -> Cursor {
    Cursor::open(b, Role::Uniforms, &[Type::U16], Access::BROADCAST)[0]
}

/// The distance from one start to a later one.
fn distance(b: &mut Builder, from: Int, to: Int) -> Int {
    let wrapped = b.int(IntOp::Sub, to, from);
    b.int(IntOp::And, wrapped, usize::from(u16::MAX))
}

/// The length of the row whose start `starts` points at.
fn row_len(b: &mut Builder, starts: Reg) -> Int {
    let next = b.offset(starts, Type::U16.size());
    let (start, end) = (b.load_int(starts, Type::U16), b.load_int(next, Type::U16));
    distance(b, start, end)
}

/// The entries between `Position` and that row.
fn row_start(b: &mut Builder, starts: Reg) -> Int {
    let (origin, start) = (b.field(Field::Position), b.load_int(starts, Type::U16));
    distance(b, origin, start)
}

/// How many of a row's entries a pass looks at.
fn looked_at(b: &mut Builder, pass: &Pass, len: Int) -> Int {
    if !pass.is_sampled {
        return len;
    }
    let sample = b.counter(0);
    SAMPLES.into_iter().rev().for_each(|size| b.when(len, Condition::Ge, size, |b| b.set(sample, size)));
    sample.into()
}
