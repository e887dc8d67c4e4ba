//! Instructions and programs.

use arrayvec::ArrayVec;

use super::Shuffle;
use crate::scalar::{Binary, Compare, Shift, Type, Unary};

/// A kind of register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Class {
    Int,
    Vector,
    Mask,
}

/// A register. Virtual ones are numbered across all classes; after allocation `index` is the machine's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Reg {
    pub class: Class,
    pub index: u32,
}

/// A place to branch to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub u32);

/// Arithmetic on integer registers. It wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    And,
    Min,
    /// Only by an immediate.
    ShiftLeft,
    /// Only by an immediate. It copies the sign.
    ShiftRight,
    /// Only by an immediate.
    ShiftRightUnsigned,
}

impl IntOp {
    /// The result for two values.
    pub fn evaluate(self, a: i64, b: i64) -> i64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::And => a & b,
            Self::Min => a.min(b),
            Self::ShiftLeft => a << b,
            Self::ShiftRight => a >> b,
            Self::ShiftRightUnsigned => (a as u64 >> b) as i64,
        }
    }
}

/// How near to the core a prefetch brings its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Cache {
    L1,
    L2,
}

/// A signed comparison of integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Condition {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Condition {
    /// Whether it holds.
    pub fn evaluate(self, a: i64, b: i64) -> bool {
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Gt => a > b,
            Self::Ge => a >= b,
        }
    }

    /// The condition that holds when this one does not.
    pub fn opposite(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Ge,
            Self::Le => Self::Gt,
            Self::Gt => Self::Le,
            Self::Ge => Self::Lt,
        }
    }
}

/// What an instruction does. Brackets list its arguments. An `i32` in a memory access is a byte offset from `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// Loads the 64-bit word at this position of the kernel's argument block.
    Argument(u32),
    /// An integer constant.
    Int(i64),
    /// `[a, b]`
    IntOp(IntOp),
    /// `[a]`, with an immediate for `b`.
    IntOpImm(IntOp, i32),
    /// `[base, index]`: `base + (index << shift)`, for a shift of up to 3.
    Index(u8),
    /// `[a]`: its low 32 bits.
    LowHalf,
    /// `[base]`: a `U16`, `U32` or `U64`, which is the instruction's type.
    LoadInt(i32),
    /// `[source]`, of any class.
    Move,

    /// Marks the target of a branch.
    Label(Label),
    /// `[a]`: goes to the label if the condition holds between `a` and the immediate.
    Branch(Condition, i32, Label),

    /// These bits in every lane of the whole register.
    Constant(u64),
    /// Each lane of the whole register holds its own number: 0, 1, 2 and so on.
    LaneNumbers,
    /// `[int]`: its low bits in every lane.
    Splat,
    /// `[int]`: the mask of that many lanes, from 0 to `lanes`. Lanes beyond `lanes` are clear.
    FirstLanes,

    /// `[base]`
    Load(i32),
    /// `[base]`: one element in every lane.
    LoadSplat(i32),
    /// `[base, mask]`, with a mask from `FirstLanes` or its expansion. Inactive lanes are unspecified.
    LoadMasked(i32),
    /// `[base, vector]`: the vector, of at most 16 bytes, with the given lane replaced.
    LoadLane(i32, u8),
    /// `[base, vector]`
    Store(i32),
    /// `[base, vector, mask]`, with a mask as for `LoadMasked`.
    StoreMasked(i32),
    /// `[base, vector]`: the given lane of a vector of at most 16 bytes.
    StoreLane(i32, u8),
    /// `[base]`: a hint, which never faults.
    Prefetch(i32, Cache),

    /// `[a]`
    Unary(Unary),
    /// `[a, b]`. `And`, `Or` and `Xor` also come with mask registers.
    Binary(Binary),
    /// `[a]`
    Shift(Shift, u8),
    /// `[a, b]`: a mask. The instruction's type is that of the operands.
    Compare(Compare),
    /// `[mask, a, b]`: the mask, without the lanes in which `a` or `b` is NaN.
    Ordered,
    /// `[mask]`, from a comparison of whole vectors: an integer that is 0 only if no lane is set.
    AnyLane,
    /// `[a, b, c]`: `a * b + c`
    Fma,
    /// `[mask, then, otherwise]`
    Select,
    /// `[a]`: from this type to the instruction's, lane for lane. See [`Operation::Convert`](crate::scalar::Operation).
    Convert(Type),
    /// `[a, b]`: the pattern at this position of [`Program::shuffles`]. If it uses both, they are different registers.
    Shuffle(u32),

    /// `[source]`: saves a whole register at this byte offset of the frame. Only register allocation adds these.
    Spill(u32),
    /// Restores a register from this byte offset.
    Reload(u32),
}

/// An instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inst {
    /// What it does.
    pub op: Op,
    /// The type of the elements that it yields, stores or compares. `I64` for integer instructions.
    pub ty: Type,
    /// The number of lanes in use. The rest of the register is unspecified.
    pub lanes: usize,
    /// The register that it writes.
    pub dst: Option<Reg>,
    /// The registers that it reads.
    pub args: ArrayVec<Reg, 3>,
}

impl Inst {
    /// The bytes of the lanes that matter.
    pub fn bytes(&self) -> usize {
        self.ty.size() * self.lanes
    }

    /// Whether control can enter or leave here.
    pub fn is_control(&self) -> bool {
        matches!(self.op, Op::Label(_) | Op::Branch(..))
    }
}

/// A kernel. It takes a pointer to its argument block, and returns after its last instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The instructions.
    pub insts: Vec<Inst>,
    /// The patterns of its shuffles.
    pub shuffles: Vec<Shuffle>,
    /// One more than the highest register index.
    pub registers: u32,
    /// One more than the highest label.
    pub labels: u32,
}
