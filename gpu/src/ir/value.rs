//! Values under construction, written with Rust's operators.

use std::ops;

use foldsmith_jit::scalar::{Binary, Compare, Operation, Scalar, Shift, Type, Unary};

use super::{Builder, Op, Reg};

/// One thread's value of any scalar type. Mixing types is a bug in the kernel, and panics.
#[derive(Clone, Copy)]
pub struct Value<'b> {
    pub(super) builder: &'b Builder,
    pub(super) reg: Reg,
    pub(super) ty: Type,
    pub(super) known: Option<Scalar>,
}

/// Values that travel together.
pub type Tuple<'b> = Vec<Value<'b>>;

/// The right side of an operator: a value of the same type, or a number.
pub trait Operand<'b> {
    /// As a value like `left`.
    fn beside(self, left: Value<'b>) -> Value<'b>;
}

impl<'b> Operand<'b> for Value<'b> {
    fn beside(self, left: Self) -> Self {
        assert_eq!(self.ty, left.ty, "an operation mixes types");
        self
    }
}

impl<'b> Operand<'b> for usize {
    fn beside(self, left: Value<'b>) -> Value<'b> {
        left.number(self)
    }
}

#[allow(missing_docs)]
impl<'b> Value<'b> {
    pub fn ty(self) -> Type {
        self.ty
    }

    /// Whether both are one register.
    pub(crate) fn is_same_as(self, other: Self) -> bool {
        self.reg == other.reg
    }

    /// The constant of this type.
    pub fn number(self, value: usize) -> Self {
        let ty = self.ty;
        self.builder.constant(if ty.is_float() {
            Scalar::number(ty, value as f64)
        } else {
            Scalar::from_bits(ty, value as u64)
        })
    }

    /// Whether this unsigned integer is at least `least` in every launch.
    pub(crate) fn is_surely_from(self, least: usize) -> bool {
        self.known.is_some_and(|known| known.bits >= least as u64)
    }

    /// Whether this unsigned integer is a multiple of `factor` in every launch.
    pub(crate) fn is_surely_multiple_of(self, factor: usize) -> bool {
        self.known.is_some_and(|known| known.bits.is_multiple_of(factor as u64))
    }

    /// Whether this mask holds, if that is the same in every launch.
    pub fn as_truth(self) -> Option<bool> {
        self.known.map(|known| known.bits != 0)
    }

    pub fn binary(self, op: Binary, other: impl Operand<'b>) -> Self {
        self.builder.apply(Operation::Binary(op), self.ty, &[self, other.beside(self)])
    }

    fn compare(self, op: Compare, other: impl Operand<'b>) -> Self {
        self.builder.apply(Operation::Compare(op), Type::Mask, &[self, other.beside(self)])
    }

    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.binary(Binary::Min, other)
    }

    pub fn max(self, other: Self) -> Self {
        self.binary(Binary::Max, other)
    }

    pub fn eq(self, other: impl Operand<'b>) -> Self {
        self.compare(Compare::Eq, other)
    }

    pub fn lt(self, other: impl Operand<'b>) -> Self {
        self.compare(Compare::Lt, other)
    }

    pub fn le(self, other: impl Operand<'b>) -> Self {
        self.compare(Compare::Le, other)
    }

    /// `then` where this mask holds, else `otherwise`.
    pub fn select(self, then: Self, otherwise: impl Operand<'b>) -> Self {
        self.builder.apply(Operation::Select, then.ty, &[self, then, otherwise.beside(then)])
    }

    /// The same for tuples.
    pub fn select_all(self, then: &[Self], otherwise: &[Self]) -> Tuple<'b> {
        then.iter().zip(otherwise).map(|(&then, &otherwise)| self.select(then, otherwise)).collect()
    }

    /// The same bits as a `ty`.
    pub fn bitcast(self, ty: Type) -> Self {
        assert_eq!(self.ty.size(), ty.size(), "bitcast of {} to {ty}", self.ty);
        self.builder.apply(Operation::Bitcast, ty, &[self])
    }

    /// This integer as one of type `ty`, wrapped if need be.
    pub fn resize(self, ty: Type) -> Self {
        if self.ty.size() == ty.size() { self.bitcast(ty) } else { self.convert(ty) }
    }

    /// One of the primitive conversions of [`Operation::Convert`].
    pub fn convert(self, ty: Type) -> Self {
        self.builder.apply(Operation::Convert { from: self.ty }, ty, &[self])
    }

    fn shift(self, direction: Shift, amount: u8) -> Self {
        if amount == 0 { self } else { self.builder.apply(Operation::Shift(direction, amount), self.ty, &[self]) }
    }

    /// The quotient and the remainder of unsigned integers.
    pub fn div_rem(self, divisor: impl Operand<'b>) -> (Self, Self) {
        let divisor = divisor.beside(self);
        match divisor.known.map(|known| known.bits) {
            Some(known) if known.is_power_of_two() => (self >> known.ilog2() as u8, self & (known as usize - 1)),
            _ => {
                let quotient = self.builder.pure(Op::Divide, self.ty, &[self, divisor]);
                (quotient, self - quotient * divisor)
            }
        }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<'b, T: Operand<'b>> ops::$name<T> for Value<'b> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl ops::Not for Value<'_> {
    type Output = Self;
    fn not(self) -> Self {
        self.builder.apply(Operation::Unary(Unary::Not), self.ty, &[self])
    }
}

impl ops::Shl<u8> for Value<'_> {
    type Output = Self;
    fn shl(self, amount: u8) -> Self {
        self.shift(Shift::Left, amount)
    }
}

impl ops::Shr<u8> for Value<'_> {
    type Output = Self;
    fn shr(self, amount: u8) -> Self {
        self.shift(Shift::Right, amount)
    }
}
