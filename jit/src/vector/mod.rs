//! The vector IR: a flat list of instructions over virtual registers, close to one machine instruction each.
//!
//! - A vector is `lanes` elements of one type, a power of two of them, packed in the low bytes of a register. The bytes
//!   above are unspecified. Registers have no type, so reading one as another type is free.
//! - Integer registers hold 64 signed bits: addresses, counts and steps.
//! - A mask is a register of its own class where the target has those. Elsewhere it is a vector whose lanes are all
//!   ones or all zeros. Either way it is only used with elements of the size that it was made for.
//! - Control flow is nested loops and forward skips. A register is written once, or else it is a variable that was first
//!   written outside any loop or skip that changes it.
//! - Memory needs no alignment, and an access touches exactly the bytes of its active lanes.
//!
//! The [`Builder`] expands whatever the target's [`Capabilities`] lack, so a target meets only what it can do.

mod builder;
mod control;
mod count;
mod expand;
mod inst;
mod interpret;
mod memory;
mod print;
mod shuffle;
mod tidy;
mod vectorize;

pub use builder::{Builder, Int, Value};
pub use count::weigh_step;
pub use inst::{Cache, Class, Condition, Inst, IntOp, Label, Op, Program, Reg};
pub use interpret::{Memory, interpret};
pub use memory::{Address, Tail};
pub use shuffle::{Pick, Shuffle, placed};
pub(crate) use vectorize::Hoisted;

use crate::scalar::Type;

/// The widest vector that any target uses.
pub const MAX_VECTOR_BYTES: usize = 64;

/// How a kind of core is best helped to read from memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefetching {
    /// Into L1.
    Usual,
    /// The same, but long plain streams are left to the hardware, even with a cache line to a load.
    SparingStreams,
    /// Those are spared too, and others go only as far as L2: into L1, a Zen 4 is slower than with no prefetch at all.
    IntoL2,
}

impl Prefetching {
    /// Where input that may come from memory is prefetched to.
    pub fn cache(self) -> Cache {
        if self == Self::IntoL2 { Cache::L2 } else { Cache::L1 }
    }
}

/// What a target can do.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// The bytes of a vector register that kernels use: 16, 32 or 64.
    pub vector_bytes: usize,
    /// The vector registers that the allocator can hand out.
    pub vector_registers: usize,
    /// The independent additions that keep the target's usual cores busy: their latency times their number of pipes.
    pub chains: usize,
    /// The bytes that one prefetch brings on those cores.
    pub cache_line: usize,
    /// How those cores are best helped to read from memory.
    pub prefetching: Prefetching,
    /// Whether masks have registers of their own.
    pub mask_registers: bool,
    /// Whether an optional operation on a type is native. These are optional:
    ///
    /// - `Neg`, `Abs`, `Not`, `Min`, `Max`, `Smaller`, `Larger`, and `Mul` of bytes;
    /// - shifts of bytes, and right shifts of `I64`;
    /// - integer comparisons other than `Eq` and signed `Lt`;
    /// - `Convert` to a narrower integer, from `I64` or `U64` to `F64`, and from or to `F16`;
    /// - `FirstLanes`, `LoadMasked` and `StoreMasked`;
    /// - `Ordered` and `AnyLane`, which come together and have no expansion. Only a target whose `Min` and `Max` of floats
    ///   take several instructions gains from them.
    pub native: fn(Op, Type) -> bool,
}
