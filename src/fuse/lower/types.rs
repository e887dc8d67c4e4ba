//! Values with the types that users see, and the rules by which those combine.

use foldsmith_jit::scalar::{Expr, Graph, Scalar, Type};

use super::interval::Interval;
use super::overflow::Bounds;
use crate::error::error;
use crate::{DType, Error};

#[derive(Clone, Copy)]
pub(super) struct Typed<'g> {
    /// The value in the scalar language. Its type is `dtype`, except that a bool may be a mask and an index may be an
    /// `I32`.
    pub value: Expr<'g>,
    pub dtype: DType,
    /// Whether it comes from plain numbers and scalars alone, and so takes the type of what it meets.
    pub is_weak: bool,
    /// The values that it can take. Only a weak integer or bool has narrower bounds than its type.
    pub bounds: Bounds,
    /// Set for the result of a cast that has already replaced every NaN with the canonical one.
    has_canonical_nan: bool,
}

/// Bools, integers and floats, in that order.
fn kind(dtype: DType) -> u8 {
    u8::from(dtype != DType::Bool) + u8::from(dtype.is_float())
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

    /// The same value, known to lie within `bounds`. Bounds are not tracked for floats.
    pub fn within(self, bounds: Bounds) -> Self {
        if self.dtype.is_float() { self } else { Self { bounds, ..self } }
    }

    pub fn cast(self, dtype: DType) -> Self {
        match dtype {
            _ if dtype == self.dtype => Self::new(self.value, dtype),
            DType::Bool if self.dtype.is_float() => {
                let value = self.value.cast(self.dtype.widened().scalar());
                Self::new(value.ne(value.number(0.0)), dtype)
            }
            DType::Bool => Self::new(self.value.ne(self.value.pattern(0)), dtype),
            _ => Self {
                has_canonical_nan: dtype.scalar().rounding_gives_canonical_nan(),
                ..Self::new(self.value.cast(dtype.scalar()), dtype)
            },
        }
    }

    /// The value to write to an output, whose only NaN is the canonical one.
    pub fn output(self) -> Expr<'g> {
        if self.has_canonical_nan { self.stored() } else { self.stored().result(self.dtype.scalar()) }
    }

    /// The value in the form that `dtype` has in memory.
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

    /// The value cast to `dtype` for use in an operation. A bool becomes a mask.
    pub fn operand(self, dtype: DType) -> Expr<'g> {
        if dtype == DType::Bool { self.mask() } else { self.cast(dtype).stored() }
    }

    /// Whether the value converts to `dtype` without a cast. A float never becomes an integer or a bool, nor an integer
    /// a bool.
    pub fn suits(self, dtype: DType) -> bool {
        kind(self.dtype) <= kind(dtype)
    }
}

/// The type to which the operands of one operation are promoted.
pub(super) fn common(values: &[Typed]) -> Result<DType, Error> {
    let of =
        |is_weak: bool| values.iter().filter(move |value| value.is_weak == is_weak).map(|value| value.dtype.widened());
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
