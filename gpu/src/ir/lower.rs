//! Lowers the scalar language to the few types and operations that every GPU has, and folds constants.
//!
//! A value of under 32 bits lives in a 32-bit register. A signed integer is sign-extended, and any other type zero-extended.

use arrayvec::ArrayVec;
use foldsmith_jit::scalar::{Binary, Compare, Function, Operation, Scalar, Shift, Type, Unary};

use super::{Builder, Op, Value};

pub(super) fn register_type(ty: Type) -> Type {
    if ty == Type::Mask || ty.size() >= 4 { ty } else { Type::integer(4, ty.is_signed()) }
}

impl Builder {
    /// Applies an operation whose result is a `ty`.
    pub fn apply<'b>(&'b self, operation: Operation, ty: Type, operands: &[Value<'b>]) -> Value<'b> {
        let constants: ArrayVec<Scalar, 3> = operands.iter().map_while(|operand| operand.known).collect();
        if constants.len() == operands.len() {
            return self.constant(operation.evaluate(ty, &constants));
        }
        simplify(operation, ty, operands).unwrap_or_else(|| self.lower(operation, ty, operands))
    }

    fn lower<'b>(&'b self, operation: Operation, ty: Type, operands: &[Value<'b>]) -> Value<'b> {
        let (a, last) = (operands[0], operands[operands.len() - 1]);
        let native = || self.pure(Op::Apply(operation), ty, operands);
        match operation {
            Operation::Binary(Binary::Smaller) => a.lt(last).select(a, last),
            Operation::Binary(Binary::Larger) => last.lt(a).select(a, last),
            Operation::Unary(Unary::Not) | Operation::Binary(Binary::And | Binary::Or | Binary::Xor)
                if ty.is_float() =>
            {
                let bits: ArrayVec<Value, 3> = operands.iter().map(|operand| operand.bitcast(ty.unsigned())).collect();
                self.apply(operation, ty.unsigned(), &bits).bitcast(ty)
            }
            Operation::Select if ty == Type::Mask => (a & operands[1]) | (!a & last),
            Operation::Unary(_)
            | Operation::Binary(Binary::Add | Binary::Sub | Binary::Mul)
            | Operation::Shift(Shift::Left, _) => native().whole().truncated(ty),
            Operation::Bitcast if register_type(a.ty) == register_type(ty) => Value { ty, ..a },
            Operation::Bitcast => native().whole().truncated(ty),
            Operation::Convert { from } if from.is_float8() || ty.is_float8() => {
                let converted = self.call(&Function::narrow_conversion(from, ty), operands)[0];
                self.pure(Op::ConvertFloat8 { from, to: ty }, ty, &[a, converted])
            }
            Operation::Convert { from } if ty == Type::BF16 => {
                let rounded = self.call(&Function::narrow_conversion(from, ty), operands)[0];
                self.pure(Op::ToBf16Pair, ty, &[a, a.number(0), rounded])
            }
            Operation::Convert { from: Type::F16 } => self.pure(Op::FromHalf, ty, operands),
            Operation::Convert { .. } if ty == Type::F16 => self.pure(Op::ToHalf, ty, operands),
            Operation::Convert { from } if from.size() < 4 || ty.size() < 4 => {
                let resized = a.whole().resize(register_type(ty));
                let fits = from.size() < ty.size() && (ty.is_signed() || !from.is_signed());
                if fits { Value { ty, ..resized } } else { resized.truncated(ty) }
            }
            _ => native(),
        }
    }
}

/// The result of an operation that needs no instruction, such as an addition of zero. No rule changes a bit of any result.
fn simplify<'b>(operation: Operation, ty: Type, operands: &[Value<'b>]) -> Option<Value<'b>> {
    let a = operands[0];
    match operation {
        Operation::Binary(op) => [(a, operands[1]), (operands[1], a)].into_iter().find_map(|(one, other)| {
            let known = one.known?;
            let absorbs = known.bits == 0 && !ty.is_float() && matches!(op, Binary::Mul | Binary::And);
            if absorbs { Some(one) } else { (op.identity(ty) == Some(known)).then_some(other) }
        }),
        Operation::Select if operands[1].reg == operands[2].reg => Some(operands[1]),
        Operation::Select => a.as_truth().map(|holds| operands[if holds { 1 } else { 2 }]),
        Operation::Compare(Compare::Lt) if operands[1].known == Some(Scalar::lowest(a.ty)) => {
            Some(a.builder.truth(false))
        }
        // This widens the upper of two bf16s.
        Operation::Shift(Shift::Left, amount) if ty == Type::U32 => {
            let word = a.arguments_of(Op::Apply(Operation::Shift(Shift::Right, amount)))?[0];
            Some(word & (u32::MAX << amount) as usize)
        }
        Operation::Bitcast if a.ty == ty => Some(a),
        _ => None,
    }
}

impl Value<'_> {
    /// The whole register.
    pub(super) fn whole(self) -> Self {
        let ty = register_type(self.ty);
        let extend =
            |known: Scalar| Scalar::from_bits(ty, if ty.is_signed() { known.integer() as u64 } else { known.bits });
        Self { ty, known: self.known.map(extend), ..self }
    }

    /// The low bits of a whole register as a `ty`, which may be as wide.
    pub(super) fn truncated(self, ty: Type) -> Self {
        let whole = self.bitcast(register_type(ty));
        let extended = match whole.ty.bits() - ty.bits() {
            0 => return whole,
            spare if ty.is_signed() => (whole << spare) >> spare,
            _ => whole & ty.all_ones() as usize,
        };
        Self { ty, known: extended.known.map(|known| Scalar::from_bits(ty, known.bits)), ..extended }
    }
}
