//! Values with the types that users see, and the rules by which those combine.

use foldsmith_jit::scalar::{Expr, Graph, Scalar, Type};

use super::interval::Interval;
use super::overflow::Bounds;
use crate::error::error;
use crate::{DType, Error};

#[derive(Clone, Copy)]
pub(super) struct Typed<'g> {
    /// Of type `dtype`, or a mask for a bool, or an `I32` for an index that fits one.
    pub value: Expr<'g>,
    pub dtype: DType,
    /// Whether it comes from plain numbers and scalars alone, and so takes the type of what it meets.
    pub is_weak: bool,
    /// Only those of weak integers and bools are narrower than their type's.
    pub bounds: Bounds,
    /// Set for a value just rounded to bf16, which replaces any NaN.
    has_canonical_nan: bool,
}

/// Bools, integers and floats, in that order.
fn kind(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
}

/// The type in which values of `dtype` are computed with.
pub(super) fn widened(dtype: DType) -> DType {
    if matches!(dtype, DType::F16 | DType::BF16) { DType::F32 } else { dtype }
}

impl<'g> Typed<'g> {
    pub fn new(value: Expr<'g>, dtype: DType) -> Self {
        Self { value, dtype, is_weak: false, bounds: Bounds::Known(Interval::of_type(dtype)), has_canonical_nan: false }
    }

    pub fn integer(graph: &'g Graph, value: i128) -> Self {
        let dtype = if value > i64::MAX.into() { DType::U64 } else { DType::I64 };
        Self::new(graph.constant(Scalar::from_bits(dtype.scalar(), value as u64)), dtype)
            .weakened()
            .within(Bounds::Known(Interval::only(value)))
    }

    pub fn weakened(self) -> Self {
        Self { is_weak: true, ..self }
    }

    /// A float keeps the bounds of its type.
    pub fn within(self, bounds: Bounds) -> Self {
        if self.dtype.is_float() { self } else { Self { bounds, ..self } }
    }

    pub fn cast(self, dtype: DType) -> Self {
        match dtype {
            _ if dtype == self.dtype => Self::new(self.value, dtype),
            DType::Bool if self.dtype.is_float() => {
                let value = self.value.cast(widened(self.dtype).scalar());
                Self::new(value.ne(value.number(0.0)), dtype)
            }
            DType::Bool => Self::new(self.value.ne(self.value.pattern(0)), dtype),
            _ => Self { has_canonical_nan: dtype == DType::BF16, ..Self::new(self.value.cast(dtype.scalar()), dtype) },
        }
    }

    /// As it is in an output, whose only NaN is the canonical one.
    pub fn output(self) -> Expr<'g> {
        if self.has_canonical_nan { self.stored() } else { self.stored().result(self.dtype.scalar()) }
    }

    /// As it is in memory.
    pub fn stored(self) -> Expr<'g> {
        if self.value.ty() == self.dtype.scalar() { self.value } else { self.value.cast(self.dtype.scalar()) }
    }

    /// A bool as a mask.
    pub fn mask(self) -> Expr<'g> {
        if self.value.ty() == Type::Mask {
            return self.value;
        }
        let byte = self.value.bitcast(Type::U8);
        byte.ne(byte.pattern(0))
    }

    /// As an operand of type `dtype`, which is a mask for a bool.
    pub fn operand(self, dtype: DType) -> Expr<'g> {
        if dtype == DType::Bool { self.mask() } else { self.cast(dtype).stored() }
    }

    /// Whether it may become a `dtype` without a cast: nothing changes kind downwards.
    pub fn suits(self, dtype: DType) -> bool {
        kind(self.dtype) <= kind(dtype)
    }
}

/// The type in which these are combined.
pub(super) fn common(values: &[Typed]) -> Result<DType, Error> {
    let of =
        |is_weak: bool| values.iter().filter(move |value| value.is_weak == is_weak).map(|value| widened(value.dtype));
    let strong = of(false).try_fold(DType::Bool, promoted)?;
    if of(false).next().is_some() && of(true).all(|weak| kind(weak) <= kind(strong)) {
        return Ok(strong);
    }
    of(true).try_fold(strong, promoted)
}

fn promoted(a: DType, b: DType) -> Result<DType, Error> {
    let is_signed = |dtype: DType| dtype.scalar().is_signed();
    if kind(a) != kind(b) || is_signed(a) == is_signed(b) {
        return Ok(if (kind(a), a.size()) >= (kind(b), b.size()) { a } else { b });
    }
    let (signed, unsigned) = if is_signed(a) { (a, b) } else { (b, a) };
    let holds_both = |dtype: &DType| dtype.size() >= signed.size().max(2 * unsigned.size());
    let wider = [DType::I16, DType::I32, DType::I64].into_iter().find(holds_both);
    wider.ok_or_else(|| error!(Type, "no integer type holds both {a} and {b}; cast one of them"))
}
