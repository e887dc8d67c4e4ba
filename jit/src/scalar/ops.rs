//! The primitive operations and their exact meaning, which every target reproduces.
//!
//! Floats round to nearest, ties to even, and keep subnormals. The sign and payload of a NaN result are unspecified,
//! so a reducer never lets them show. Integers wrap.

use super::{Scalar, Type};

/// An operation on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Unary {
    Neg,
    Abs,
    Not,
    Sqrt,
}

/// An operation on two values of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// For floats only.
    Div,
    /// For floats, NaN wins and -0 is below +0.
    Min,
    /// For floats, NaN wins and +0 is above -0.
    Max,
    /// `if a < b { a } else { b }`, for floats only.
    Smaller,
    /// `if a > b { a } else { b }`, for floats only.
    Larger,
    And,
    Or,
    Xor,
}

impl Binary {
    /// The value that, on either side, makes the operation return its other operand. For a float sum that is -0.
    pub fn identity(self, ty: Type) -> Option<Scalar> {
        Some(match self {
            Self::Add => Scalar::number(ty, -0.0),
            Self::Mul => Scalar::number(ty, 1.0),
            Self::Min => Scalar::highest(ty),
            Self::Max => Scalar::lowest(ty),
            Self::And => Scalar::from_bits(ty, u64::MAX),
            Self::Or | Self::Xor => Scalar::from_bits(ty, 0),
            Self::Sub | Self::Div | Self::Smaller | Self::Larger => return None,
        })
    }
}

/// A comparison. With a NaN, only `Ne` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
}

/// The direction of an integer shift. `Right` copies the sign of a signed type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Shift {
    Left,
    Right,
}

/// A primitive operation of the scalar language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Operation {
    Unary(Unary),
    Binary(Binary),
    Compare(Compare),
    /// By at least 1 bit, and by less than the width of the type.
    Shift(Shift, u8),
    /// `a * b + c`, rounded once.
    Fma,
    /// `if mask { a } else { b }`, with the operands in that order.
    Select,
    /// Between integers of different sizes, `I32` to `F32` or `F64`, `I64` and `U64` to `F64`, and both ways between
    /// `F32` and the other floats, except where a shift does the work.
    /// [`Expr::cast`](super::Expr::cast) builds all other casts from these. A bf16 or 8-bit result has only the
    /// canonical NaN.
    Convert {
        from: Type,
    },
    /// The same bits under another type of the same size.
    Bitcast,
}

impl Operation {
    /// Applies the operation. `ty` is the type of the result.
    pub fn evaluate(self, ty: Type, operands: &[Scalar]) -> Scalar {
        let a = operands[0];
        let bits = match self {
            Self::Unary(op) => unary(op, a),
            Self::Binary(op) if ty.is_float() => float_binary(op, a, operands[1]),
            Self::Binary(op) => integer_binary(op, a, operands[1]),
            Self::Compare(op) if a.ty.is_float() => compare(op, a.float(), operands[1].float()),
            Self::Compare(op) => compare(op, a.integer(), operands[1].integer()),
            Self::Shift(Shift::Left, amount) => a.bits << amount,
            Self::Shift(Shift::Right, amount) => (a.integer() >> amount) as u64,
            Self::Fma => fma(a, operands[1], operands[2]),
            Self::Select => operands[if a.bits != 0 { 1 } else { 2 }].bits,
            Self::Convert { .. } => convert(a, ty),
            Self::Bitcast => a.bits,
        };
        Scalar::from_bits(ty, bits)
    }
}

fn unary(op: Unary, a: Scalar) -> u64 {
    match (op, a.ty.is_float()) {
        (Unary::Neg, true) => a.bits ^ a.ty.sign_bit(),
        (Unary::Neg, false) => a.bits.wrapping_neg(),
        (Unary::Abs, true) => a.bits & !a.ty.sign_bit(),
        (Unary::Abs, false) => a.integer().unsigned_abs() as u64,
        (Unary::Not, _) => !a.bits,
        (Unary::Sqrt, _) => Scalar::number(a.ty, a.float().sqrt()).bits,
    }
}

/// An f64 has more than twice the digits of an f32, so rounding its result again gives the correctly rounded f32.
fn float_binary(op: Binary, a: Scalar, b: Scalar) -> u64 {
    let (x, y) = (a.float(), b.float());
    let rounded = |value| Scalar::number(a.ty, value).bits;
    match op {
        Binary::Add => rounded(x + y),
        Binary::Sub => rounded(x - y),
        Binary::Mul => rounded(x * y),
        Binary::Div => rounded(x / y),
        Binary::Min | Binary::Max if x.is_nan() || y.is_nan() => a.ty.canonical_nan(),
        Binary::Min if x == y => a.bits | b.bits,
        Binary::Max if x == y => a.bits & b.bits,
        Binary::Min | Binary::Smaller => (if x < y { a } else { b }).bits,
        Binary::Max | Binary::Larger => (if x > y { a } else { b }).bits,
        Binary::And | Binary::Or | Binary::Xor => integer_binary(op, a, b),
    }
}

fn integer_binary(op: Binary, a: Scalar, b: Scalar) -> u64 {
    match op {
        Binary::Add => a.bits.wrapping_add(b.bits),
        Binary::Sub => a.bits.wrapping_sub(b.bits),
        Binary::Mul => a.bits.wrapping_mul(b.bits),
        Binary::Min => a.integer().min(b.integer()) as u64,
        Binary::Max => a.integer().max(b.integer()) as u64,
        Binary::And => a.bits & b.bits,
        Binary::Or => a.bits | b.bits,
        Binary::Xor => a.bits ^ b.bits,
        Binary::Div | Binary::Smaller | Binary::Larger => unreachable!("{op:?} is for floats"),
    }
}

fn compare<T: PartialOrd>(op: Compare, a: T, b: T) -> u64 {
    let holds = match op {
        Compare::Eq => a == b,
        Compare::Ne => a != b,
        Compare::Lt => a < b,
        Compare::Le => a <= b,
    };
    if holds { u64::MAX } else { 0 }
}

/// Not `mul_add`, which rounds twice with MinGW.
fn fma(a: Scalar, b: Scalar, c: Scalar) -> u64 {
    match a.ty {
        Type::F32 => libm::fmaf(a.float() as f32, b.float() as f32, c.float() as f32).to_bits().into(),
        _ => libm::fma(a.float(), b.float(), c.float()).to_bits(),
    }
}

fn convert(a: Scalar, to: Type) -> u64 {
    match (a.ty.is_float(), to) {
        (true, _) => Scalar::number(to, a.float()).bits,
        (false, Type::F32 | Type::F64) => Scalar::number(to, a.integer() as f64).bits,
        (false, _) => a.integer() as u64,
    }
}
