//! Arithmetic on vectors: natively where the target can, and otherwise from what it has.

use super::builder::Origin;
use super::{Builder, Class, Int, Op, Value};
use crate::scalar::{Binary, Compare, Function, Scalar, Shift, Type, Unary};

#[allow(missing_docs)]
impl Builder {
    pub(super) fn has(&self, op: Op, ty: Type) -> bool {
        (self.capabilities.native)(op, ty)
    }

    pub(super) fn with_bits(&mut self, op: Binary, a: Value, bits: u64) -> Value {
        let constant = self.pattern(a, bits);
        self.binary(op, a, constant)
    }

    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        let ty = a.ty;
        if a.reg.class == Class::Mask {
            let all = self.first_lanes(a.lanes.into(), ty, a.lanes);
            return self.binary(Binary::Xor, a, all);
        }
        if let (Unary::Neg, true, Origin::NegationOf(reg)) = (op, ty.is_float(), self.origin(a.reg)) {
            return Value { reg, ..a };
        }
        let result = match op {
            _ if op == Unary::Sqrt || self.has(Op::Unary(op), ty) => self.vector(Op::Unary(op), ty, a.lanes, &[a.reg]),
            Unary::Neg if ty.is_float() => self.with_bits(Binary::Xor, a, ty.sign_bit()),
            Unary::Abs if ty.is_float() => self.with_bits(Binary::And, a, !ty.sign_bit()),
            Unary::Neg => {
                let zero = self.pattern(a, 0);
                self.binary(Binary::Sub, zero, a)
            }
            Unary::Abs => {
                let negated = self.unary(Unary::Neg, a);
                self.binary(Binary::Max, a, negated)
            }
            _ => self.with_bits(Binary::Xor, a, u64::MAX),
        };
        let is_new = self.origin(result.reg) == Origin::Computed;
        if op == Unary::Neg && ty.is_float() && is_new && self.origin(a.reg) != Origin::Variable {
            self.origins[result.reg.index as usize] = Origin::NegationOf(a.reg);
        }
        result
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let ty = a.ty;
        if self.is_constant(a, op.identity(ty)) {
            return b;
        }
        if self.is_constant(b, op.identity(ty)) {
            return a;
        }
        let optional = matches!(op, Binary::Min | Binary::Max | Binary::Smaller | Binary::Larger)
            || (op, ty.size()) == (Binary::Mul, 1);
        if !optional || self.has(Op::Binary(op), ty) {
            return self.define(a.reg.class, Op::Binary(op), ty, a.lanes, &[a.reg, b.reg]);
        }
        match op {
            // `Smaller` gives its second operand on a tie or a NaN. The or of both orders thus keeps any NaN, and any -0.
            Binary::Min if ty.is_float() => {
                let (one, other) = (self.binary(Binary::Smaller, a, b), self.binary(Binary::Smaller, b, a));
                self.binary(Binary::Or, one, other)
            }
            // In a chain, the negations of the running maximum cancel.
            Binary::Max if ty.is_float() => {
                let (a, b) = (self.unary(Unary::Neg, a), self.unary(Unary::Neg, b));
                let least = self.binary(Binary::Min, a, b);
                self.unary(Unary::Neg, least)
            }
            Binary::Mul => self.multiply_bytes(a, b),
            _ => {
                let (low, high) = if matches!(op, Binary::Min | Binary::Smaller) { (a, b) } else { (b, a) };
                let a_wins = self.compare(Compare::Lt, low, high);
                self.select(a_wins, a, b)
            }
        }
    }

    fn multiply_bytes(&mut self, a: Value, b: Value) -> Value {
        let (a_pairs, b_pairs) = (byte_pairs(a), byte_pairs(b));
        let low = self.binary(Binary::Mul, a_pairs, b_pairs);
        let (a_high, b_high) = (self.shift(Shift::Right, a_pairs, 8), self.with_bits(Binary::And, b_pairs, 0xff00));
        let (low, high) = (self.with_bits(Binary::And, low, 0xff), self.binary(Binary::Mul, a_high, b_high));
        Value { reg: self.binary(Binary::Or, low, high).reg, ..a }
    }

    pub fn shift(&mut self, direction: Shift, a: Value, amount: u8) -> Value {
        let copies_sign = direction == Shift::Right && a.ty.is_signed();
        let optional = a.ty.size() == 1 || (copies_sign && a.ty == Type::I64);
        if !optional || self.has(Op::Shift(direction, amount), a.ty) {
            self.vector(Op::Shift(direction, amount), a.ty, a.lanes, &[a.reg])
        } else if copies_sign && (a.ty, amount) == (Type::I8, 7) {
            let [zeros, ones] = [0, u64::MAX].map(|bits| self.pattern(a, bits));
            let is_negative = self.compare(Compare::Lt, a, zeros);
            if is_negative.reg.class == Class::Vector { is_negative } else { self.select(is_negative, ones, zeros) }
        } else if copies_sign {
            let moved_sign = a.ty.sign_bit() >> amount;
            let shifted = self.shift(direction, a.bitcast(a.ty.unsigned()), amount).bitcast(a.ty);
            let biased = self.with_bits(Binary::Xor, shifted, moved_sign);
            self.with_bits(Binary::Sub, biased, moved_sign)
        } else {
            let shifted = Value { reg: self.shift(direction, byte_pairs(a), amount).reg, ..a };
            self.with_bits(Binary::And, shifted, if direction == Shift::Left { 0xff << amount } else { 0xff >> amount })
        }
    }

    fn mask_class(&self) -> Class {
        if self.capabilities.mask_registers { Class::Mask } else { Class::Vector }
    }

    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        let ty = a.ty;
        let optional = !ty.is_float() && op != Compare::Eq && !(op == Compare::Lt && ty.is_signed());
        if !optional || self.has(Op::Compare(op), ty) {
            return self.define(self.mask_class(), Op::Compare(op), ty, a.lanes, &[a.reg, b.reg]).bitcast(ty.signed());
        }
        if op == Compare::Lt {
            let [a, b] = [a, b].map(|side| self.with_bits(Binary::Xor, side, ty.sign_bit()).bitcast(ty.signed()));
            return self.compare(op, a, b);
        }
        let opposite = self.compare(if op == Compare::Ne { Compare::Eq } else { Compare::Lt }, b, a);
        self.unary(Unary::Not, opposite)
    }

    /// See [`Op::Ordered`].
    pub fn ordered(&mut self, mask: Value, a: Value, b: Value) -> Value {
        self.define(self.mask_class(), Op::Ordered, a.ty, a.lanes, &[mask.reg, a.reg, b.reg]).bitcast(mask.ty)
    }

    /// See [`Op::AnyLane`].
    pub fn any_lane(&mut self, mask: Value) -> Int {
        self.define(Class::Int, Op::AnyLane, mask.ty, mask.lanes, &[mask.reg]).reg.into()
    }

    /// The mask of the first `count` lanes, from 0 to `lanes`, for elements like `ty`.
    pub fn first_lanes(&mut self, count: Int, ty: Type, lanes: usize) -> Value {
        let ty = ty.signed();
        match count {
            _ if !self.has(Op::FirstLanes, ty) => {}
            Int::Known(count) => return Value { reg: self.known_first_lanes(self.mask_class(), count, ty), ty, lanes },
            Int::Reg(count) => return self.define(self.mask_class(), Op::FirstLanes, ty, lanes, &[count]),
        }
        // Compared over the whole register, so that no lane beyond `lanes` can make a masked access touch memory.
        let whole = self.lanes_of(ty.size());
        let (numbers, count) = (self.lane_numbers(ty, whole), self.splat(count, ty, whole));
        Value { lanes, ..self.compare(Compare::Lt, numbers, count) }
    }

    /// The same mask, for elements like `ty`.
    pub fn resize_mask(&mut self, mask: Value, ty: Type) -> Value {
        if mask.ty == ty.signed() {
            return mask;
        }
        if mask.reg.class == Class::Vector {
            return self.convert(mask, ty.signed());
        }
        let [zeros, ones] = [0, u64::MAX].map(|bits| self.pattern(mask, bits));
        let filled = self.select(mask, ones, zeros);
        let resized = self.convert(filled, ty.signed());
        let zeros = self.pattern(resized, 0);
        self.compare(Compare::Lt, resized, zeros)
    }

    pub fn select(&mut self, mask: Value, then: Value, otherwise: Value) -> Value {
        let mask = self.resize_mask(mask, then.ty);
        self.vector(Op::Select, then.ty, then.lanes, &[mask.reg, then.reg, otherwise.reg])
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        if self.is_constant(c, Binary::Add.identity(c.ty)) {
            return self.binary(Binary::Mul, a, b);
        }
        self.vector(Op::Fma, a.ty, a.lanes, &[a.reg, b.reg, c.reg])
    }

    pub fn convert(&mut self, a: Value, to: Type) -> Value {
        let narrows = !to.is_float() && to.size() < a.ty.size();
        let has_narrow_float = a.ty.is_narrow_float() || to.is_narrow_float();
        let optional = narrows || has_narrow_float || matches!(a.ty, Type::I64 | Type::U64);
        // No CPU target converts 8-bit floats, or rounds to bf16 without flushing subnormals.
        let may_be_native = !a.ty.is_float8() && !to.is_float8() && to != Type::BF16;
        let is_native = may_be_native && (!optional || self.has(Op::Convert(a.ty), to));
        if is_native {
            self.vector(Op::Convert(a.ty), to, a.lanes, &[a.reg])
        } else if narrows {
            let (pieces, ratio) = (a.bitcast(to), a.ty.size() / to.size());
            self.shuffle(pieces, pieces, a.lanes, |lane| Some((0, lane * ratio)))
        } else if has_narrow_float {
            self.call(&Function::narrow_conversion(a.ty, to), &[a])[0]
        } else {
            self.long_to_double(a)
        }
    }

    /// Puts each 32-bit half into the fraction of a power of two, and subtracts those powers exactly. Only the last
    /// sum rounds.
    fn long_to_double(&mut self, a: Value) -> Value {
        let number = |value: f64| Scalar::number(Type::F64, value).bits;
        let (low_unit, high_unit) = (2f64.powi(52), 2f64.powi(84));
        let (sign_flip, bias) = if a.ty.is_signed() { (1 << 31, 2f64.powi(63)) } else { (0, 0.0) };
        let bits = a.bitcast(Type::U64);
        let low = self.with_bits(Binary::And, bits, u32::MAX.into());
        let low = self.with_bits(Binary::Or, low, number(low_unit)).bitcast(Type::F64);
        let high = self.shift(Shift::Right, bits, 32);
        let high = self.with_bits(Binary::Xor, high, number(high_unit) | sign_flip).bitcast(Type::F64);
        let high = self.with_bits(Binary::Sub, high, number(high_unit + bias + low_unit));
        self.binary(Binary::Add, high, low)
    }
}

fn byte_pairs(bytes: Value) -> Value {
    Value { ty: Type::U16, lanes: bytes.lanes.div_ceil(2), ..bytes }
}
