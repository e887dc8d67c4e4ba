//! The operands of a vector instruction, one of which may be read straight from memory.

use foldsmith_jit::scalar::{Binary, Type};
use foldsmith_jit::vector::{Class, Inst, Op};

use super::Extension;
use super::assembler::{Assembler, STACK_POINTER, Source};
use super::mnemonic::{Two, by_size};

#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub(super) inst: &'a Inst,
    /// Replaces the argument at a position that the extension allowed.
    fused: Option<(usize, Source)>,
}

impl<'a> Operands<'a> {
    pub(super) fn in_registers(inst: &'a Inst) -> Self {
        Self { inst, fused: None }
    }

    /// With the result of `producer` read straight from memory, if the extension has such a form.
    pub(super) fn fuse<E: Extension>(asm: &mut Assembler, producer: &Inst, inst: &'a Inst) -> Option<Self> {
        let produced = producer.dst.filter(|dst| dst.class == Class::Vector)?;
        let mut positions = (0..inst.args.len()).filter(|&position| inst.args[position] == produced);
        let (Some(position), None) = (positions.next(), positions.next()) else { return None };
        let needed = E::bytes_read_from_memory(inst, position)?;
        let (source, bytes) = in_memory(asm, producer, E::REGISTERS.slot_bytes)?;
        (bytes >= needed).then_some(Self { inst, fused: Some((position, source)) })
    }

    pub(super) fn dst(self) -> u8 {
        self.inst.dst.expect("the instruction has a result").index as u8
    }

    pub(super) fn register(self, position: usize) -> u8 {
        self.inst.args[position].index as u8
    }

    pub(super) fn is_in_memory(self, position: usize) -> bool {
        self.fused.is_some_and(|(fused, _)| fused == position)
    }

    pub(super) fn source(self, position: usize) -> Source {
        match self.fused {
            Some((fused, source)) if fused == position => source,
            _ => Source::Register(self.register(position)),
        }
    }

    /// The first two, swapped if the first is in memory.
    pub(super) fn memory_last(self) -> (u8, Source) {
        let last = usize::from(!self.is_in_memory(0));
        (self.register(1 - last), self.source(last))
    }

    /// For `Fma`: what the result's register must hold beforehand, and the instruction with its other two operands. The
    /// three forms differ in which operand they overwrite, and in which may be in memory.
    pub(super) fn fma(self) -> (Source, Two, u8, Source) {
        use Source::Register;
        let (dst, [a, b, c]) = (self.dst(), [0, 1, 2].map(|position| self.source(position)));
        let form = |forms: [Two; 2]| by_size(self.inst.ty, 4, &forms);
        let (a, b) = if b == Register(dst) || !matches!(a, Register(_)) { (b, a) } else { (a, b) };
        match (a, b, c) {
            (Register(a), Register(b), _) if a == dst => {
                (Register(a), form([Two::Vfmadd213ps, Two::Vfmadd213pd]), b, c)
            }
            (Register(a), _, Register(c)) if a == dst => {
                (Register(a), form([Two::Vfmadd132ps, Two::Vfmadd132pd]), c, b)
            }
            (Register(a), _, _) => (c, form([Two::Vfmadd231ps, Two::Vfmadd231pd]), a, b),
            _ => unreachable!("at most one operand is in memory"),
        }
    }
}

/// Swapping the operands of these changes at most which NaN comes out.
pub(super) fn commutes(op: Binary) -> bool {
    !matches!(op, Binary::Sub | Binary::Div | Binary::Smaller | Binary::Larger)
}

/// A whole register of lanes of `ty`, among the constants.
pub(super) fn table(asm: &mut Assembler, ty: Type, vector_bytes: usize, lane_bits: impl Fn(usize) -> u64) -> Source {
    asm.constant(crate::constants::lane_bytes(vector_bytes, ty.size(), lane_bits))
}

/// Where the vector that `inst` yields already lies in memory, if it does, and how many bytes of it may be read.
pub(super) fn in_memory(asm: &mut Assembler, inst: &Inst, vector_bytes: usize) -> Option<(Source, usize)> {
    match inst.op {
        Op::Load(offset) => Some((Source::Memory { base: inst.args[0].index as u8, offset }, inst.bytes())),
        Op::Reload(offset) => Some((Source::Memory { base: STACK_POINTER, offset: offset as i32 }, vector_bytes)),
        Op::Constant(bits) => Some((table(asm, inst.ty, vector_bytes, |_| bits), vector_bytes)),
        Op::LaneNumbers => Some((table(asm, inst.ty, vector_bytes, |lane| lane as u64), vector_bytes)),
        _ => None,
    }
}
