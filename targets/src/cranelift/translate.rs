//! From a program to a Cranelift function: registers, control flow and integers.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, AbiParam, Block, Endianness, Function, InstBuilder, MemFlagsData, Value, types};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Class, Condition, Inst, IntOp, Op, Program, Reg};

use super::VECTOR_BYTES;

/// Not aligned, and valid.
pub(super) const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();

/// What stands for a register. Most are written once, and need no search for the write that reaches a use.
#[derive(Clone, Copy)]
enum Binding {
    Unwritten { writes: u32 },
    Value(Value),
    Variable(Variable, ir::Type),
}

pub(super) struct Translator<'a> {
    pub b: FunctionBuilder<'a>,
    pub program: &'a Program,
    pub has_fma: bool,
    arguments: Value,
    registers: Vec<Binding>,
    labels: Vec<Block>,
}

/// A whole register of `ty`.
pub(super) fn vector_type(ty: Type) -> ir::Type {
    let lane = match ty {
        Type::F32 => types::F32,
        Type::F64 => types::F64,
        _ => ir::Type::int(ty.bits().into()).expect("an element has 8 to 64 bits"),
    };
    lane.by((VECTOR_BYTES / ty.size()) as u32).expect("lanes are a power of two")
}

pub(super) fn translate(program: &Program, isa: &dyn TargetIsa, has_fma: bool) -> Function {
    let mut function = Function::new();
    function.signature.call_conv = isa.default_call_conv();
    function.signature.params.push(AbiParam::new(types::I64));

    let mut context = FunctionBuilderContext::new();
    let mut b = FunctionBuilder::new(&mut function, &mut context);
    let entry = b.create_block();
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    b.seal_block(entry);

    let mut writes = vec![0; program.registers as usize];
    program.insts.iter().filter_map(|inst| inst.dst).for_each(|dst| writes[dst.index as usize] += 1);
    let mut translator = Translator {
        program,
        has_fma,
        arguments: b.block_params(entry)[0],
        registers: writes.into_iter().map(|writes| Binding::Unwritten { writes }).collect(),
        labels: (0..program.labels).map(|_| b.create_block()).collect(),
        b,
    };
    program.insts.iter().for_each(|inst| translator.inst(inst));

    let mut b = translator.b;
    b.ins().return_(&[]);
    b.seal_all_blocks();
    b.finalize(isa.frontend_config());
    function
}

impl Translator<'_> {
    /// The register's value, of whatever type it was written with.
    pub fn read(&mut self, reg: Reg) -> Value {
        match self.registers[reg.index as usize] {
            Binding::Value(value) => value,
            Binding::Variable(variable, _) => self.b.use_var(variable),
            Binding::Unwritten { .. } => unreachable!("{reg:?} is read before it is written"),
        }
    }

    /// An argument of `inst`, as a vector of `ty`.
    pub fn vector(&mut self, inst: &Inst, position: usize, ty: Type) -> Value {
        let value = self.read(inst.args[position]);
        self.cast(value, vector_type(ty))
    }

    /// The same bits as another type. It takes no instruction.
    pub fn cast(&mut self, value: Value, to: ir::Type) -> Value {
        if self.b.func.dfg.value_type(value) == to {
            return value;
        }
        self.b.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn write(&mut self, reg: Reg, value: Value) {
        let index = reg.index as usize;
        match self.registers[index] {
            Binding::Unwritten { writes: 1 } | Binding::Value(_) => self.registers[index] = Binding::Value(value),
            Binding::Unwritten { .. } => {
                let ty = self.b.func.dfg.value_type(value);
                let variable = self.b.declare_var(ty);
                self.b.def_var(variable, value);
                self.registers[index] = Binding::Variable(variable, ty);
            }
            Binding::Variable(variable, ty) => {
                let value = self.cast(value, ty);
                self.b.def_var(variable, value);
            }
        }
    }

    fn inst(&mut self, inst: &Inst) {
        let Some(dst) = inst.dst else { return self.effect(inst) };
        let value = match inst.op {
            Op::Move => self.read(inst.args[0]),
            _ if dst.class == Class::Int => self.integer(inst),
            Op::Load(_) | Op::LoadSplat(_) | Op::LoadLane(..) => self.load(inst),
            Op::Shuffle(pattern) => self.shuffle(inst, pattern),
            _ => self.arithmetic(inst),
        };
        self.write(dst, value);
    }

    fn effect(&mut self, inst: &Inst) {
        match inst.op {
            Op::Label(label) => {
                let block = self.labels[label.0 as usize];
                self.b.ins().jump(block, &[]);
                self.b.switch_to_block(block);
            }
            Op::Branch(condition, bound, to) => {
                let (value, bound) = (self.read(inst.args[0]), self.b.ins().iconst(types::I64, i64::from(bound)));
                let (holds, next) = (self.b.ins().icmp(signed(condition), value, bound), self.b.create_block());
                self.b.ins().brif(holds, self.labels[to.0 as usize], &[], next, &[]);
                self.b.switch_to_block(next);
                self.b.seal_block(next);
            }
            // Cranelift has no such instruction.
            Op::Prefetch(..) => {}
            _ => self.store(inst),
        }
    }

    fn integer(&mut self, inst: &Inst) -> Value {
        let (op, b) = match inst.op {
            Op::Argument(word) => return self.b.ins().load(types::I64, ACCESS, self.arguments, 8 * word as i32),
            Op::Int(value) => return self.b.ins().iconst(types::I64, value),
            Op::LowHalf => (IntOp::And, self.b.ins().iconst(types::I64, i64::from(u32::MAX))),
            Op::LoadInt(offset) => {
                let base = self.read(inst.args[0]);
                return match inst.ty.size() {
                    2 => self.b.ins().uload16(types::I64, ACCESS, base, offset),
                    4 => self.b.ins().uload32(ACCESS, base, offset),
                    _ => self.b.ins().load(types::I64, ACCESS, base, offset),
                };
            }
            Op::Index(shift) => {
                let (index, shift) = (self.read(inst.args[1]), self.b.ins().iconst(types::I64, i64::from(shift)));
                (IntOp::Add, self.b.ins().ishl(index, shift))
            }
            Op::IntOp(op) => (op, self.read(inst.args[1])),
            Op::IntOpImm(op, immediate) => (op, self.b.ins().iconst(types::I64, i64::from(immediate))),
            op => unreachable!("{op:?} yields no integer"),
        };
        let a = self.read(inst.args[0]);
        let ins = self.b.ins();
        match op {
            IntOp::Add => ins.iadd(a, b),
            IntOp::Sub => ins.isub(a, b),
            IntOp::Mul => ins.imul(a, b),
            IntOp::And => ins.band(a, b),
            IntOp::Min => ins.smin(a, b),
            IntOp::ShiftLeft => ins.ishl(a, b),
            IntOp::ShiftRight => ins.sshr(a, b),
            IntOp::ShiftRightUnsigned => ins.ushr(a, b),
        }
    }
}

fn signed(condition: Condition) -> IntCC {
    match condition {
        Condition::Eq => IntCC::Equal,
        Condition::Ne => IntCC::NotEqual,
        Condition::Lt => IntCC::SignedLessThan,
        Condition::Le => IntCC::SignedLessThanOrEqual,
        Condition::Gt => IntCC::SignedGreaterThan,
        Condition::Ge => IntCC::SignedGreaterThanOrEqual,
    }
}
