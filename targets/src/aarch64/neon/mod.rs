//! NEON, as ARMv8.0 has it, and `fmlal` where the CPU has that. Masks are vectors, and every instruction works on all 16 bytes.

mod arithmetic;
mod convert;
pub(super) mod memory;
mod shuffle;

use foldsmith_jit::scalar::{Binary, Compare, Type};
use foldsmith_jit::vector::{Capabilities, Inst, Op, Prefetching, Program};

use super::assembler::{Assembler, a64};
use super::{Extension, INTEGER_REGISTERS, destination, register};
use crate::allocate::RegisterFile;
use shuffle::ShuffleSteps;

const VECTOR_BYTES: usize = 16;
/// Free for use within one IR instruction. They are neighbours, as a table of two registers must be.
const SPARE: [u8; 2] = [30, 31];
/// Those that a caller saves come first.
const VECTORS: &[u8] =
    &[0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 8, 9, 10, 11, 12, 13, 14, 15];

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    vector_bytes: VECTOR_BYTES,
    vector_registers: VECTORS.len(),
    chains: 8,
    cache_line: 64,
    prefetching: Prefetching::Usual,
    mask_registers: false,
    native,
};

fn native(op: Op, ty: Type) -> bool {
    match op {
        Op::Binary(Binary::Min | Binary::Max) => ty.is_float() || ty.size() < 8,
        Op::Unary(_)
        | Op::Binary(Binary::Mul)
        | Op::Shift(..)
        | Op::Compare(Compare::Lt | Compare::Le)
        | Op::Convert(_) => true,
        _ => false,
    }
}

/// An instruction on whole registers, in the arrangement that has elements of `$size` bytes.
macro_rules! arranged {
    ($asm:ident, $size:expr, [$($bytes:literal $arrangement:ident),+], $name:ident $operands:tt $($immediate:expr)?) => {
        arranged!(@each $asm, $size, [$($bytes $arrangement),+], $name $operands [$(, $immediate)?])
    };
    (@each $asm:ident, $size:expr, [$($bytes:literal $arrangement:ident),+], $name:ident $operands:tt $rest:tt) => {
        match $size {
            $($bytes => arranged!(@one $asm, $name $arrangement $operands $rest),)+
            size => unreachable!("no {} for elements of {size} bytes", stringify!($name)),
        }
    };
    (@one $asm:ident, $name:ident $arrangement:ident ($($register:expr),+) [$($rest:tt)*]) => {
        a64!($asm; $name $(V($register).$arrangement),+ $($rest)*)
    };
    ($asm:ident, $size:expr, floats, $($rest:tt)*) => { arranged!($asm, $size, [4 S4, 8 D2], $($rest)*) };
    ($asm:ident, $size:expr, short_integers, $($rest:tt)*) => { arranged!($asm, $size, [1 B16, 2 H8, 4 S4], $($rest)*) };
    ($asm:ident, $size:expr, integers, $($rest:tt)*) => { arranged!($asm, $size, [1 B16, 2 H8, 4 S4, 8 D2], $($rest)*) };
}
use arranged;

pub(crate) struct Neon {
    shuffles: Vec<ShuffleSteps>,
    has_fmlal: bool,
}

impl Neon {
    pub fn new(program: &Program, has_fmlal: bool) -> Self {
        Self { shuffles: program.shuffles.iter().map(ShuffleSteps::new).collect(), has_fmlal }
    }
}

impl Extension for Neon {
    fn registers(&self) -> RegisterFile {
        RegisterFile { ints: INTEGER_REGISTERS, vectors: VECTORS, masks: &[], slot_bytes: VECTOR_BYTES }
    }

    fn emit(&mut self, asm: &mut Assembler, inst: &Inst) {
        match inst.op {
            Op::Shuffle(pattern) => self.shuffles[pattern as usize].emit(
                asm,
                destination(inst),
                [0, 1].map(|position| register(inst, position)),
            ),
            Op::Convert(from) => convert::emit(asm, from, inst.ty, destination(inst), register(inst, 0)),
            _ if memory::emit(asm, inst) => {}
            _ => arithmetic::emit(asm, inst),
        }
    }

    fn emit_fused(&mut self, asm: &mut Assembler, producer: &Inst, inst: &Inst) -> bool {
        convert::emit_fused(asm, producer, inst) || (self.has_fmlal && convert::emit_fmlal(asm, producer, inst))
    }
}

fn copy(asm: &mut Assembler, dst: u8, source: u8) {
    if dst != source {
        a64!(asm; mov V(dst).B16, V(source).B16);
    }
}
