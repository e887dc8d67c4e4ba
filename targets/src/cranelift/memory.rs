//! Loads and stores. Part of a register goes through a scalar of just that size, which Cranelift folds away.

use cranelift_codegen::ir::{InstBuilder, Value, types};
use foldsmith_jit::scalar::Type;
use foldsmith_jit::vector::{Inst, Op};

use super::VECTOR_BYTES;
use super::translate::{ACCESS, Translator, vector_type};

/// The type that moves `bytes` at once. Floats do not pass through integer registers.
fn carrier(bytes: usize) -> Type {
    match bytes {
        4 => Type::F32,
        8 => Type::F64,
        _ => Type::integer(bytes, false),
    }
}

impl Translator<'_> {
    pub(super) fn load(&mut self, inst: &Inst) -> Value {
        let base = self.read(inst.args[0]);
        match inst.op {
            Op::Load(offset) if inst.bytes() == VECTOR_BYTES => {
                self.b.ins().load(vector_type(inst.ty), ACCESS, base, offset)
            }
            Op::Load(offset) => {
                let scalar = match inst.bytes() {
                    1 => self.b.ins().uload8(types::I32, ACCESS, base, offset),
                    2 => self.b.ins().uload16(types::I32, ACCESS, base, offset),
                    bytes => self.b.ins().load(vector_type(carrier(bytes)).lane_type(), ACCESS, base, offset),
                };
                let ty = if inst.bytes() < 4 { Type::U32 } else { carrier(inst.bytes()) };
                self.b.ins().scalar_to_vector(vector_type(ty), scalar)
            }
            Op::LoadSplat(offset) => {
                let ty = vector_type(inst.ty);
                let scalar = self.b.ins().load(ty.lane_type(), ACCESS, base, offset);
                self.b.ins().splat(ty, scalar)
            }
            Op::LoadLane(offset, lane) => {
                let ty = inst.ty.unsigned();
                let vector = self.vector(inst, 1, ty);
                let scalar = self.b.ins().load(vector_type(ty).lane_type(), ACCESS, base, offset);
                self.b.ins().insertlane(vector, scalar, lane)
            }
            op => unreachable!("{op:?} is no load"),
        }
    }

    pub(super) fn store(&mut self, inst: &Inst) {
        let (offset, bytes, lane) = match inst.op {
            Op::Store(offset) => (offset, inst.bytes(), 0),
            Op::StoreLane(offset, lane) => (offset, inst.ty.size(), lane),
            op => unreachable!("{op:?} is not among Cranelift's capabilities"),
        };
        let value = if bytes == VECTOR_BYTES {
            self.read(inst.args[1])
        } else {
            let vector = self.vector(inst, 1, carrier(bytes));
            self.b.ins().extractlane(vector, lane)
        };
        let base = self.read(inst.args[0]);
        self.b.ins().store(ACCESS, value, base, offset);
    }
}
