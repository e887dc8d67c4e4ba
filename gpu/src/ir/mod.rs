//! The subgroup IR: what one thread of a workgroup does, as structured statements over typed registers.
//!
//! - Registers hold `I32`, `U32`, `I64`, `U64`, `F32`, `F64` or `Mask`. The [`Builder`] spells narrower types in those.
//! - A register is written once and seen in its own block and those within, unless it is a variable: then its first
//!   write declares it, and `Copy` may write it again.
//! - Threads `k * size .. (k + 1) * size` of a workgroup are a subgroup, and only the last may be partly filled.
//! - A barrier must be reached by the whole workgroup, and a move among lanes or a ballot by the whole subgroup.

mod builder;
mod lower;
mod memory;
mod print;
mod schedule;
mod tidy;
mod value;
mod wavefront;

use arrayvec::ArrayVec;
pub use builder::{Builder, Subgroups, Variable};
use foldsmith_jit::scalar::{Operation, Type};
pub use memory::{Array, Packet};
pub use value::{Tuple, Value};
pub(crate) use wavefront::SWIZZLED_LANES;
pub use wavefront::{Dpp, DppPattern, Swizzle};

/// A position in [`Kernel::registers`].
pub type Reg = usize;

/// What yields one value. Brackets list its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits.
    Constant(u64),
    /// This one of [`Kernel::parameters`].
    Parameter(usize),
    /// `[index]`: the `U32` at that index of the [table](Kernel::table_len).
    TableWord,
    /// The thread's place in its workgroup, as a `U32`.
    Thread,
    /// The workgroup's place in the launch, as a `U32`.
    Group,
    /// The threads in a whole subgroup, as a `U32`: a power of two.
    SubgroupSize,
    /// `[a]`
    Copy,
    /// An operation of the scalar language, except `Smaller`, `Larger`, bitwise ones on floats and `Select` of masks.
    /// `Convert` is between 32 and 64 bits, or from an integer to a float.
    Apply(Operation),
    /// `[a, b]`: the quotient of unsigned integers. `b` is not 0.
    Divide,
    /// `[low, high]`: the `U64` with these two `U32` halves.
    Join,
    /// `[a]`: the `F32` for the f16 whose bits are the `U32`.
    FromHalf,
    /// `[a]`: the bits of the f16 nearest to the `F32`, ties to even, as a `U32`.
    ToHalf,
    /// `[a, converted]`: `converted`, which ordinary operations have computed as the conversion of `a` between `F32`
    /// and an 8-bit float. A target with an instruction for that conversion applies it to `a` instead.
    ConvertFloat8 {
        /// The type that `a` stands for.
        from: Type,
        /// The type that the result stands for.
        to: Type,
    },
    /// `[low, high, rounded]`: `rounded`, in which ordinary operations have put the two `F32`s as bf16s, side by side.
    /// A target with an instruction for that applies it to `low` and `high` instead.
    ToBf16Pair,
    /// `[a, lane]`: that lane's `U32`. It is unspecified if the subgroup has no such thread.
    Shuffle,
    /// `[a, old]`: the `U32` of the lane that the pattern names, or `old` in a lane that is not written. A lane that has
    /// no thread is out of bounds. Only wavefronts have this.
    Dpp(Dpp),
    /// `[a]`: the `U32` of the lane that the pattern names, or 0 if that has no thread. Only wavefronts have this.
    Swizzle(Swizzle),
    /// `[mask]`: a `U32` with a bit for each of the lanes 0 to 31 of the subgroup, or with 1 for lanes 32 to 63.
    Ballot(u8),
    /// `[mask]`: whether it holds in any thread of the workgroup. This is a barrier too, and leaves the first word of
    /// workgroup memory for each thread unspecified.
    AnyThread,
}

/// Some bytes of a buffer, at an address that is a multiple of their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// A position in [`Kernel::buffers`].
    pub buffer: usize,
    /// A `U32` or `U64` that counts the buffer's units.
    pub index: Reg,
    /// Further units. The sum does not wrap.
    pub offset: u32,
    /// 1, 2, 4, 8 or 16, and at least a unit. They travel in `U32` registers; fewer than 4 in the low bits of one,
    /// with zeros above.
    pub bytes: usize,
    /// A mask without which nothing is touched, and what is loaded is unspecified.
    pub guard: Option<Reg>,
}

/// A statement.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Inst {
    Set {
        dst: Reg,
        op: Op,
        args: ArrayVec<Reg, 3>,
    },
    Load {
        words: ArrayVec<Reg, 4>,
        access: Access,
    },
    Store {
        words: ArrayVec<Reg, 4>,
        access: Access,
    },
    /// Reads 1, 2 or 4 `U32`s of workgroup memory from `index + offset` on, which is a multiple of their number.
    LoadShared {
        words: ArrayVec<Reg, 4>,
        index: Reg,
        offset: u32,
    },
    StoreShared {
        words: ArrayVec<Reg, 4>,
        index: Reg,
        offset: u32,
    },
    /// Waits for the workgroup, and orders its accesses to workgroup memory.
    Barrier,
    /// Waits for the cluster. Thread `k` then receives the `words` of the first thread of the cluster's workgroup `k`,
    /// and threads beyond the cluster's size receive unspecified ones. It may not stand in a branch or a loop.
    ClusterGather {
        words: Vec<Reg>,
        received: Vec<Reg>,
    },
    /// A hint that the loads so far should all be under way before any is waited for.
    Issue,
    If {
        condition: Reg,
        then: Vec<Inst>,
        otherwise: Vec<Inst>,
    },
    /// Runs `head`, leaves unless `condition` holds, runs `body`, and starts again.
    While {
        head: Vec<Inst>,
        condition: Reg,
        body: Vec<Inst>,
    },
}

/// Device memory that a kernel is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The bytes that an index counts: 1, 2, 4 or 8.
    pub unit: usize,
    /// If not, nothing writes to it during the launch.
    pub is_written: bool,
    /// A hint that no cache need keep what is loaded.
    pub is_streamed: bool,
    /// What accesses do instead, if they are atomic. Each is then of one `U32`, and none races.
    pub atomic: Option<Atomic>,
}

/// An access that no other can come between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// A store takes effect only if it is less than what is there.
    KeepsLeast,
    /// A load adds 1 to what it has read. It has no guard, and is dropped if nothing uses it.
    Counts,
}

/// What every thread of a launch runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// The threads in a workgroup.
    pub threads: usize,
    /// How many consecutive workgroups run as one cluster, or 0 if the kernel needs no clusters.
    pub cluster: usize,
    /// Asks the compiler to use so few registers that this many workgroups fit on a multiprocessor.
    pub least_resident: Option<usize>,
    /// The 32-bit words of workgroup memory.
    pub shared_words: usize,
    /// The first arguments of a launch.
    pub buffers: Vec<Buffer>,
    /// The types of the other arguments, none a mask.
    pub parameters: Vec<Type>,
    /// How many of the last parameters form the *table*: `U64`s that a thread reads as one array of `U32`s.
    pub table_len: usize,
    /// The type of each register. Some may be unused.
    pub registers: Vec<Type>,
    /// The statements.
    pub body: Vec<Inst>,
}

impl Kernel {
    /// Visits every statement, outer ones before those within.
    pub fn visit<'a>(&'a self, mut visitor: impl FnMut(&'a Inst)) {
        let mut pending: Vec<&Inst> = self.body.iter().rev().collect();
        while let Some(inst) = pending.pop() {
            visitor(inst);
            if let Inst::If { then: first, otherwise: second, .. } | Inst::While { head: first, body: second, .. } =
                inst
            {
                pending.extend(first.iter().chain(second).rev());
            }
        }
    }
}
