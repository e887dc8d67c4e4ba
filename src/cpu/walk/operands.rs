//! Finds a program's operands for a tile.

use arrayvec::ArrayVec;
use foldsmith_jit::loops::{Arguments, Role, Stream, argument_words};

use super::tiles::Tile;
use super::{Callee, Task};
use crate::cpu::KernelId;
use crate::cpu::kernels::Emit;
use crate::program::{Operand, limits};

/// A kernel's arguments, with room for a stream for every operand.
type WideArguments = ArrayVec<i64, { argument_words(limits::OPERANDS) }>;

/// What the stages of one call, or of one tile of its rows, run on.
pub(in crate::cpu) struct StageCall<'a> {
    pub callee: Callee<'a>,
    pub operands: &'a [Operand],
    /// The lowest address of each operand.
    pub addresses: &'a [i64],
    /// The values of the variables.
    pub shape: &'a [usize],
    pub uniforms: i64,
    /// A multiple of the alignment of scratch.
    pub scratch: i64,
    /// The most threads to use, if the plan has more.
    pub threads: usize,
}

impl StageCall<'_> {
    /// The stream of an operand from its lowest point on, without steps.
    #[inline]
    pub fn start_of(&self, number: usize) -> Stream {
        let Operand { ty, words, word_stride, .. } = self.operands[number];
        let pitch = (word_stride * ty.size() as isize) as i64;
        Stream { base: self.addresses[number] + (1 - words as i64) * pitch.min(0), pitch, ..Stream::default() }
    }

    /// The stream of the uniforms.
    #[inline]
    pub fn uniform_stream(&self) -> Stream {
        Stream { base: self.uniforms, pitch: size_of::<u64>() as i64, ..Stream::default() }
    }
}

impl Callee<'_> {
    /// Calls a kernel whose `further` streams follow its usual arguments.
    ///
    /// # Safety
    /// As for [`call`](Self::call).
    #[inline]
    pub unsafe fn call_with_further(
        self,
        kernel: KernelId,
        arguments: &Arguments,
        further: impl ExactSizeIterator<Item = Stream>,
    ) {
        if further.len() == 0 {
            // SAFETY: passed on.
            return unsafe { self.call(kernel, arguments.words()) };
        }
        let mut words = WideArguments::new();
        words.try_extend_from_slice(arguments.words()).expect("there is room");
        for stream in further {
            words.try_extend_from_slice(&stream.words()).expect("there is room for every operand");
        }
        // SAFETY: passed on.
        unsafe { self.call(kernel, &words) }
    }
}

impl Task<'_> {
    /// Calls the kernel that stores a tile's results or states in `output`, which starts at the tile.
    #[inline]
    pub(super) fn emit(&self, emit: &Emit, output: Stream, tile: &Tile, arguments: &mut Arguments) {
        arguments.stream(Role::Output, output);
        arguments.stream(Role::Uniforms, self.run.call.uniform_stream());
        self.call_with_further(
            emit.kernel,
            arguments,
            emit.operands.iter().map(|&number| self.operand_in(tile, number)),
        );
    }

    #[inline]
    pub(super) fn call_with_further(
        &self,
        kernel: KernelId,
        arguments: &Arguments,
        further: impl ExactSizeIterator<Item = Stream>,
    ) {
        // SAFETY: as for `call`.
        unsafe { self.run.call.callee.call_with_further(kernel, arguments, further) }
    }

    #[inline]
    pub(super) fn operand_in(&self, tile: &Tile, number: usize) -> Stream {
        let call = self.run.call;
        let (mut stream, strides) = (call.start_of(number), &call.operands[number].strides);
        for (id, dim) in self.run.schedule.dims.iter().enumerate() {
            let step = dim.step_through(strides).at(call.shape) as i64;
            let lowest = if step < 0 { dim.len as i64 - 1 } else { 0 };
            stream.offset += step * (tile.origin.coordinates[id] - lowest);
            stream.x_step += if id == tile.ids[0] { step } else { 0 };
            stream.y_step += if id == tile.ids[1] { step } else { 0 };
        }
        stream
    }
}
