//! Appends instructions to a program, folding what is known while it is built.

use rustc_hash::FxHashMap;

use super::{Capabilities, Class, Inst, IntOp, Op, Program, Reg, tidy};
use crate::scalar::{Scalar, Type};

/// An integer that is known either when the kernel is built or only when it runs. Loop builders treat both alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Int {
    Known(i64),
    Reg(Reg),
}

impl From<usize> for Int {
    fn from(value: usize) -> Self {
        Self::Known(value as i64)
    }
}

impl From<Reg> for Int {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

/// A register, read as a vector or as a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Value {
    pub reg: Reg,
    /// For a mask, the signed integer of the size that it was made for.
    pub ty: Type,
    pub lanes: usize,
}

impl Value {
    /// The same bits as another type of the same size.
    pub fn bitcast(self, ty: Type) -> Self {
        Self { ty, ..self }
    }
}

/// What is known of a register's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Computed,
    Variable,
    Constant(Scalar),
    NegationOf(Reg),
}

/// Builds one [`Program`] for one target.
pub struct Builder {
    /// What the target can do.
    pub capabilities: Capabilities,
    pub(super) program: Program,
    pub(super) origins: Vec<Origin>,
    /// Constants, which are loaded once, before everything else.
    prologue: Vec<Inst>,
    hoisted: FxHashMap<(Op, usize), Reg>,
}

impl Builder {
    /// Starts an empty program.
    pub fn new(capabilities: Capabilities) -> Self {
        let program = Program { insts: Vec::with_capacity(256), ..Program::default() };
        Self {
            capabilities,
            program,
            origins: Vec::with_capacity(256),
            prologue: Vec::new(),
            hoisted: FxHashMap::default(),
        }
    }

    /// Returns the program, without dead instructions and needless moves.
    pub fn finish(mut self) -> Program {
        self.program.insts.splice(0..0, self.prologue);
        self.program.registers = self.origins.len() as u32;
        tidy::tidy(&mut self.program);
        self.program
    }

    /// The lanes of `size` bytes that a vector has room for.
    pub fn lanes_of(&self, size: usize) -> usize {
        self.capabilities.vector_bytes / size
    }

    pub(super) fn fresh(&mut self, class: Class, origin: Origin) -> Reg {
        self.origins.push(origin);
        Reg { class, index: self.origins.len() as u32 - 1 }
    }

    pub(super) fn origin(&self, reg: Reg) -> Origin {
        self.origins[reg.index as usize]
    }

    pub(super) fn push(&mut self, op: Op, ty: Type, lanes: usize, dst: Option<Reg>, args: &[Reg]) {
        self.program.insts.push(Inst { op, ty, lanes, dst, args: args.try_into().expect("at most three arguments") });
    }

    pub(super) fn define(&mut self, class: Class, op: Op, ty: Type, lanes: usize, args: &[Reg]) -> Value {
        let reg = self.fresh(class, Origin::Computed);
        self.push(op, ty, lanes, Some(reg), args);
        Value { reg, ty, lanes }
    }

    pub(super) fn vector(&mut self, op: Op, ty: Type, lanes: usize, args: &[Reg]) -> Value {
        self.define(Class::Vector, op, ty, lanes, args)
    }

    fn hoist(&mut self, origin: Origin, op: Op, ty: Type) -> Reg {
        if let Some(&reg) = self.hoisted.get(&(op, ty.size())) {
            return reg;
        }
        let reg = self.fresh(Class::Vector, origin);
        let lanes = self.lanes_of(ty.size());
        self.prologue.push(Inst { op, ty, lanes, dst: Some(reg), args: Default::default() });
        self.hoisted.insert((op, ty.size()), reg);
        reg
    }

    /// The mask of the first `count` lanes, which is made once like a constant.
    pub(super) fn known_first_lanes(&mut self, class: Class, count: i64, ty: Type) -> Reg {
        if let Some(&reg) = self.hoisted.get(&(Op::Int(count), ty.size())) {
            return reg;
        }
        let [int, mask] = [Class::Int, class].map(|class| self.fresh(class, Origin::Computed));
        let (lanes, args) = (self.lanes_of(ty.size()), [int].into_iter().collect());
        self.prologue.extend([
            Inst { op: Op::Int(count), ty: Type::I64, lanes: 1, dst: Some(int), args: Default::default() },
            Inst { op: Op::FirstLanes, ty, lanes, dst: Some(mask), args },
        ]);
        self.hoisted.insert((Op::Int(count), ty.size()), mask);
        mask
    }

    /// A word of the argument block.
    pub fn argument(&mut self, word: usize) -> Int {
        self.define(Class::Int, Op::Argument(word as u32), Type::I64, 1, &[]).reg.into()
    }

    /// A constant in every lane.
    pub fn constant(&mut self, value: Scalar, lanes: usize) -> Value {
        let reg = self.hoist(Origin::Constant(value), Op::Constant(value.bits), value.ty);
        Value { reg, ty: value.ty, lanes }
    }

    /// A constant with these bits, shaped like `like`.
    pub fn pattern(&mut self, like: Value, bits: u64) -> Value {
        self.constant(Scalar::from_bits(like.ty, bits), like.lanes)
    }

    /// Whether `value` is known to be `wanted` in every lane.
    pub(super) fn is_constant(&self, value: Value, wanted: Option<Scalar>) -> bool {
        let (Origin::Constant(held), Some(wanted)) = (self.origin(value.reg), wanted) else { return false };
        held.bits == wanted.bits && held.ty.size() == wanted.ty.size()
    }

    /// The vector whose lanes hold their own numbers: 0, 1, 2 and so on.
    pub fn lane_numbers(&mut self, ty: Type, lanes: usize) -> Value {
        Value { reg: self.hoist(Origin::Computed, Op::LaneNumbers, ty), ty, lanes }
    }

    /// An integer in every lane.
    pub fn splat(&mut self, value: Int, ty: Type, lanes: usize) -> Value {
        match value {
            Int::Known(value) => self.constant(Scalar::from_bits(ty, value as u64), lanes),
            Int::Reg(reg) => self.vector(Op::Splat, ty, lanes, &[reg]),
        }
    }

    /// The register that holds `value`.
    pub fn in_register(&mut self, value: Int) -> Reg {
        match value {
            Int::Known(value) => self.define(Class::Int, Op::Int(value), Type::I64, 1, &[]).reg,
            Int::Reg(reg) => reg,
        }
    }

    /// Integer arithmetic.
    pub fn int(&mut self, op: IntOp, a: impl Into<Int>, b: impl Into<Int>) -> Int {
        use IntOp::{Add, And, Min, Mul, ShiftLeft, ShiftRight, Sub};
        let (a, b) = match (a.into(), b.into()) {
            (Int::Known(a), Int::Known(b)) => return Int::Known(op.evaluate(a, b)),
            (a @ Int::Known(_), b) if matches!(op, Add | Mul | And | Min) => (b, a),
            operands => operands,
        };
        match (op, b) {
            (Add | Sub | ShiftLeft | ShiftRight, Int::Known(0)) | (Mul, Int::Known(1)) => return a,
            (Mul | And, Int::Known(0)) => return b,
            (Mul, Int::Known(factor)) if factor.count_ones() == 1 => {
                return self.int(ShiftLeft, a, factor.trailing_zeros() as usize);
            }
            (And, Int::Known(0xffff_ffff)) => {
                let a = self.in_register(a);
                return self.define(Class::Int, Op::LowHalf, Type::I64, 1, &[a]).reg.into();
            }
            (Sub, Int::Known(amount)) => return self.int(Add, a, Int::Known(amount.wrapping_neg())),
            _ => {}
        }
        let a = self.in_register(a);
        let result = if let Int::Known(b) = b
            && let Ok(immediate) = i32::try_from(b)
        {
            self.define(Class::Int, Op::IntOpImm(op, immediate), Type::I64, 1, &[a])
        } else {
            let b = self.in_register(b);
            self.define(Class::Int, Op::IntOp(op), Type::I64, 1, &[a, b])
        };
        result.reg.into()
    }

    /// `a + b`
    pub fn add(&mut self, a: impl Into<Int>, b: impl Into<Int>) -> Int {
        self.int(IntOp::Add, a, b)
    }

    /// `a * b`
    pub fn mul(&mut self, a: impl Into<Int>, b: impl Into<Int>) -> Int {
        self.int(IntOp::Mul, a, b)
    }
}
