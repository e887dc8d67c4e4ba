//! The code under construction, its constants, and the operands of its instructions.

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynamicLabel, DynasmApi, VecAssembler};
use foldsmith_jit::vector::MAX_VECTOR_BYTES;

use crate::constants::Constants;

/// `dynasm!` for x86-64, on any host.
macro_rules! x64 {
    ($assembler:expr; $($code:tt)*) => {{
        #[allow(unused_imports)]
        use dynasmrt::{DynasmApi, DynasmLabelApi};
        dynasmrt::dynasm!($assembler.ops; .arch x64; $($code)*)
    }};
}
pub(super) use x64;

/// Points at the argument block throughout a kernel.
pub(super) const ARGUMENTS: u8 = 7;
/// Free for use within one IR instruction.
pub(super) const TEMPORARY: u8 = 0;
pub(super) const STACK_POINTER: u8 = 4;

/// The operand of a vector instruction that may be in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Register(u8),
    Memory { base: u8, offset: i32 },
    Constant(DynamicLabel),
}

pub(crate) struct Assembler {
    pub(super) ops: VecAssembler<X64Relocation>,
    constants: Constants,
}

impl Assembler {
    pub(super) fn new() -> Self {
        Self { ops: VecAssembler::new_with_capacity(0, 4096, 0, 0, 128, 0, 256), constants: Constants::default() }
    }

    /// A whole vector register's worth of bytes, placed after the code.
    pub(super) fn constant(&mut self, bytes: impl IntoIterator<Item = u8>) -> Source {
        Source::Constant(self.constants.label(&mut self.ops, bytes))
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.ops.align(MAX_VECTOR_BYTES, super::TRAP);
        self.constants.append_to(self.ops)
    }
}
