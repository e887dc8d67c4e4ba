//! The operands of SVE instructions.

use foldsmith_jit::scalar::Type;

/// A vector register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Z(pub u8);

/// A predicate register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct P(pub u8);

/// One of the eight predicates that can govern any instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Governing(P);

impl Governing {
    pub const fn new(predicate: P) -> Option<Self> {
        if predicate.0 < 8 { Some(Self(predicate)) } else { None }
    }

    pub const fn predicate(self) -> P {
        self.0
    }
}

/// An integer register. As the base of an address, 31 is the stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct X(pub u8);

/// The size of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Size {
    B,
    H,
    S,
    D,
}

impl Size {
    pub const ALL: [Self; 4] = [Self::B, Self::H, Self::S, Self::D];

    pub fn of(ty: Type) -> Self {
        Self::ALL[ty.size().ilog2() as usize]
    }

    pub fn bytes(self) -> usize {
        1 << self as usize
    }

    /// The sizes from this one up to `wide`, in steps that double: each as its narrow and its wide side.
    pub fn doublings(self, wide: Self) -> impl DoubleEndedIterator<Item = (Self, Self)> {
        (self as usize..wide as usize).map(|step| (Self::ALL[step], Self::ALL[step + 1]))
    }
}

/// How a load's or a store's elements lie: no wider in memory than in the register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub memory: Size,
    pub register: Size,
}

impl Layout {
    pub fn plain(size: Size) -> Self {
        Self { memory: size, register: size }
    }
}
