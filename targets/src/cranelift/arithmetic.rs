//! Lane-wise operations. Each works on the whole register, whatever its unspecified lanes hold.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{InstBuilder, Value, types};
use foldsmith_jit::scalar::{Binary, Compare, Shift, Type, Unary};
use foldsmith_jit::vector::{Inst, Op};

use super::VECTOR_BYTES;
use super::translate::{Translator, vector_type};
use crate::constants::lane_bytes;

impl Translator<'_> {
    pub(super) fn arithmetic(&mut self, inst: &Inst) -> Value {
        let ty = inst.ty;
        match inst.op {
            Op::Constant(bits) => self.constant(ty, |_| bits),
            Op::LaneNumbers => self.constant(ty, |lane| lane as u64),
            Op::Splat => {
                let (int, vector) = (self.read(inst.args[0]), vector_type(ty.unsigned()));
                let low = if ty.size() < 8 { self.b.ins().ireduce(vector.lane_type(), int) } else { int };
                self.b.ins().splat(vector, low)
            }
            Op::Unary(op) => {
                let [a] = self.operands(inst, ty);
                match op {
                    Unary::Sqrt => self.b.ins().sqrt(a),
                    Unary::Abs => self.b.ins().iabs(a),
                    _ => unreachable!("{op:?} is not among Cranelift's capabilities"),
                }
            }
            Op::Binary(op) => {
                let [a, b] = self.operands(inst, ty);
                self.binary(op, ty, a, b)
            }
            Op::Shift(direction, amount) => {
                let ([a], amount) = (self.operands(inst, ty), self.b.ins().iconst(types::I32, i64::from(amount)));
                match direction {
                    Shift::Left => self.b.ins().ishl(a, amount),
                    Shift::Right if ty.is_signed() => self.b.ins().sshr(a, amount),
                    Shift::Right => self.b.ins().ushr(a, amount),
                }
            }
            Op::Compare(op) => {
                let [a, b] = self.operands(inst, ty);
                self.compare(op, ty, a, b)
            }
            Op::Fma => match self.operands(inst, ty) {
                operands if ty == Type::F32 && !self.has_fma => self.fma_in_doubles(operands),
                [a, b, c] => self.b.ins().fma(a, b, c),
            },
            Op::Select => {
                // In the mask's own type, so that Cranelift sees the comparison behind it and blends.
                let [mask, then, otherwise] = self.operands(inst, ty.signed());
                self.b.ins().bitselect(mask, then, otherwise)
            }
            Op::Convert(from) => {
                let [a] = self.operands(inst, from);
                self.convert(a, from, ty)
            }
            op => unreachable!("{op:?} is not among Cranelift's capabilities"),
        }
    }

    fn operands<const N: usize>(&mut self, inst: &Inst, ty: Type) -> [Value; N] {
        std::array::from_fn(|position| self.vector(inst, position, ty))
    }

    fn constant(&mut self, ty: Type, bits: impl Fn(usize) -> u64) -> Value {
        let bytes = lane_bytes(VECTOR_BYTES, ty.size(), bits);
        let constant = self.b.func.dfg.constants.insert(bytes.collect());
        self.b.ins().vconst(vector_type(ty), constant)
    }

    fn binary(&mut self, op: Binary, ty: Type, a: Value, b: Value) -> Value {
        if matches!(op, Binary::Smaller | Binary::Larger) {
            // Cranelift makes one `minps` or `maxps` of just this form.
            let (low, high) = if op == Binary::Smaller { (a, b) } else { (b, a) };
            let a_wins = self.b.ins().fcmp(FloatCC::LessThan, low, high);
            let a_wins = self.cast(a_wins, vector_type(ty));
            return self.b.ins().bitselect(a_wins, a, b);
        }
        let ins = self.b.ins();
        match (op, ty.is_float()) {
            (Binary::And, _) => ins.band(a, b),
            (Binary::Or, _) => ins.bor(a, b),
            (Binary::Xor, _) => ins.bxor(a, b),
            (Binary::Add, true) => ins.fadd(a, b),
            (Binary::Sub, true) => ins.fsub(a, b),
            (Binary::Mul, true) => ins.fmul(a, b),
            (Binary::Div, true) => ins.fdiv(a, b),
            (Binary::Add, false) => ins.iadd(a, b),
            (Binary::Sub, false) => ins.isub(a, b),
            (Binary::Mul, false) => ins.imul(a, b),
            (Binary::Min, false) if ty.is_signed() => ins.smin(a, b),
            (Binary::Max, false) if ty.is_signed() => ins.smax(a, b),
            (Binary::Min, false) => ins.umin(a, b),
            (Binary::Max, false) => ins.umax(a, b),
            _ => unreachable!("{op:?} of {ty} is not among Cranelift's capabilities"),
        }
    }

    fn compare(&mut self, op: Compare, ty: Type, a: Value, b: Value) -> Value {
        let ins = self.b.ins();
        match (op, ty.is_float()) {
            (Compare::Eq, true) => ins.fcmp(FloatCC::Equal, a, b),
            (Compare::Ne, true) => ins.fcmp(FloatCC::NotEqual, a, b),
            (Compare::Lt, true) => ins.fcmp(FloatCC::LessThan, a, b),
            (Compare::Le, true) => ins.fcmp(FloatCC::LessThanOrEqual, a, b),
            (Compare::Eq, false) => ins.icmp(IntCC::Equal, a, b),
            (Compare::Lt, false) => ins.icmp(IntCC::SignedLessThan, a, b),
            _ => unreachable!("{op:?} of {ty} is not among Cranelift's capabilities"),
        }
    }

    fn convert(&mut self, a: Value, from: Type, to: Type) -> Value {
        match (from, to) {
            (Type::F32, Type::F64) => self.b.ins().fvpromote_low(a),
            (Type::F64, Type::F32) => self.b.ins().fvdemote(a),
            _ => {
                let wide = (from.size().ilog2()..to.size().ilog2()).fold(a, |narrow, _| {
                    if from.is_signed() { self.b.ins().swiden_low(narrow) } else { self.b.ins().uwiden_low(narrow) }
                });
                if to.is_float() { self.b.ins().fcvt_from_sint(vector_type(to), wide) } else { wide }
            }
        }
    }

    /// For a CPU without the instruction, where Cranelift would call a function for each lane.
    fn fma_in_doubles(&mut self, operands: [Value; 3]) -> Value {
        let low = self.fma_of_low_lanes(operands);
        let upper_halves = operands.map(|operand| self.halves(operand, operand, 8));
        let high = self.fma_of_low_lanes(upper_halves);
        self.halves(low, high, 0)
    }

    /// Two singles from the byte `start` of `a`, and then those of `b`.
    fn halves(&mut self, a: Value, b: Value, start: u8) -> Value {
        let [a, b] = [a, b].map(|side| self.cast(side, types::I8X16));
        let pattern = self.b.func.dfg.immediates.push((0..16).map(|byte| byte / 8 * 16 + start + byte % 8).collect());
        let joined = self.b.ins().shuffle(a, b, pattern);
        self.cast(joined, types::F32X4)
    }

    /// The product of two singles is exact as a double. The sum is rounded to odd: towards zero, with the last bit set
    /// if anything was lost. Rounding that to a single gives what rounding the exact sum would.
    fn fma_of_low_lanes(&mut self, operands: [Value; 3]) -> Value {
        let [a, b, c] = operands.map(|operand| self.b.ins().fvpromote_low(operand));
        let product = self.b.ins().fmul(a, b);
        let sum = self.b.ins().fadd(product, c);

        let kept_of_c = self.b.ins().fsub(sum, product);
        let kept_of_product = self.b.ins().fsub(sum, kept_of_c);
        let (lost_of_product, lost_of_c) =
            (self.b.ins().fsub(product, kept_of_product), self.b.ins().fsub(c, kept_of_c));
        let lost = self.b.ins().fadd(lost_of_product, lost_of_c);

        // Positive if the sum is too near zero, negative if too far, and NaN if it is not finite. It cannot underflow.
        let (side, zero) = (self.b.ins().fmul(lost, sum), self.constant(Type::F64, |_| 0));
        let too_far = self.b.ins().fcmp(FloatCC::LessThan, side, zero);
        let too_near = self.b.ins().fcmp(FloatCC::LessThan, zero, side);
        let (inexact, top) = (self.b.ins().bor(too_far, too_near), self.b.ins().iconst(types::I32, 63));
        let (bits, last_bit) = (self.cast(sum, types::I64X2), self.b.ins().ushr(inexact, top));
        let truncated = self.b.ins().iadd(bits, too_far);
        let odd = self.b.ins().bor(truncated, last_bit);
        let odd = self.cast(odd, types::F64X2);
        self.b.ins().fvdemote(odd)
    }
}
