//! Reduces a list of tensors on a CPU. Threads take whole small tensors and subtrees of large ones, all in one fork-join,
//! and reduce each to a state with one kernel of dynamic length. The caller then merges and finishes those few states.

use std::iter;
use std::ops::Range;
use std::sync::OnceLock;

use foldsmith_balancer::tuning::{LIST_PARTS_PER_THREAD, LIST_THREAD_BYTES, LIST_WAKING_BYTES};
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::{Function, Scalar, Type};

use super::kernel::List;
use super::{LENGTH_LIMIT, state_program};
use crate::buffer::Region;
use crate::cpu::{self, Addresses, CpuCode};
use crate::explanation::Listing;
use crate::pool::run_parts;
use crate::program::{Program, Space};
use crate::scratch::{ALIGNMENT, Scratch};
use crate::segments::CheckedSegmentReduce;
use crate::{DType, Error, Pool, Target};

pub(super) struct CpuList {
    /// Stores the state of a tensor or of a subtree, on one thread.
    code: CpuCode,
    target: Target,
    threads: usize,
    dtype: DType,
    reducer: Reducer,
    /// `(state, the tensor's length) -> results`
    finish: Function,
}

/// The elements of a tensor that one thread reduces at a time.
struct Part {
    tensor: Region,
    elements: Range<usize>,
}

impl CpuList {
    fn program(definition: &CheckedSegmentReduce) -> Result<Program, Error> {
        state_program(definition, Space::new(&[LENGTH_LIMIT], None, &[0])?)
    }

    pub fn explain(definition: &CheckedSegmentReduce, target: Target) -> Result<Listing, Error> {
        cpu::explain(&Self::program(definition)?, 1, target)
    }

    pub fn compile(definition: &CheckedSegmentReduce, target: Target) -> Result<Self, Error> {
        let &CheckedSegmentReduce { dtype, threads, ref label, .. } = definition;
        let ragged = &definition.variants[0];
        let code = CpuCode::compile(&Self::program(definition)?, 1, target, label)?;
        Ok(Self { code, target, threads, dtype, reducer: ragged.reducer.clone(), finish: ragged.finish(Type::I64) })
    }

    /// Returns the number of threads that it was willing to use. The thread must be in the default floating-point mode.
    ///
    /// # Safety
    /// The buffers must be host memory that is borrowed for the whole call, the outputs exclusively.
    pub unsafe fn run(&self, list: List, pool: Option<&dyn Pool>) -> Result<usize, Error> {
        let bytes = list.tensors.iter().fold(0, |bytes, (_, tensor)| tensor.bytes.saturating_add(bytes));
        let threads = self.threads.min(bytes / LIST_THREAD_BYTES).max(1);
        // Any power of two of at least a block cuts a tensor into subtrees of the order.
        let part_bytes = (bytes / (threads * LIST_PARTS_PER_THREAD)).max(LIST_THREAD_BYTES);
        let part_len = if threads == 1 { LENGTH_LIMIT } else { 1 << (part_bytes / self.dtype.size()).ilog2() };
        let cut = |(&(_, tensor), len): (&(_, Region), usize)| {
            (0..len).step_by(part_len).map(move |start| Part { tensor, elements: start..len.min(start + part_len) })
        };
        let parts: Vec<Part> = list.tensors.iter().zip(list.lens()).flat_map(cut).collect();

        // SAFETY: passed on.
        let words = unsafe { self.reduce_parts(&parts, threads, bytes >= LIST_WAKING_BYTES, pool) }?;
        let mut states = words.chunks(self.reducer.identity.len());
        for (tensor, len) in list.lens().enumerate() {
            let mut arguments = self.merge(&states.by_ref().take(len.div_ceil(part_len)).collect::<Vec<_>>());
            arguments.push(Scalar::from_bits(Type::I64, len as u64));
            for ((_, output), result) in list.outputs.iter().zip(self.finish.evaluate(&arguments)) {
                // SAFETY: the output was checked to have this place, and the caller vouches for it.
                unsafe { output.store(list.place(tensor), &result.bits.to_le_bytes()) };
            }
        }
        Ok(threads)
    }

    /// Returns the words of each part's state, one state after the other.
    ///
    /// # Safety
    /// The parts must be of host memory that stays readable.
    unsafe fn reduce_parts(
        &self,
        parts: &[Part],
        threads: usize,
        worth_waking: bool,
        pool: Option<&dyn Pool>,
    ) -> Result<Vec<u64>, Error> {
        let (machine, failure) = (self.target.runnable()?, OnceLock::new());
        let seat_bytes = self.code.plan.scratch_bytes().next_multiple_of(ALIGNMENT);
        let scratch = Scratch::new(None, threads * seat_bytes + ALIGNMENT, &[])?;
        let mut words = vec![0u64; parts.len() * self.reducer.identity.len()];
        let (states, state_bytes) =
            (words.as_mut_ptr().expose_provenance(), self.reducer.identity.len() * size_of::<u64>());
        let reduce = |seat: usize, number: usize| {
            let Part { tensor, ref elements } = parts[number];
            let state = Region { dtype: DType::U64, address: states + number * state_bytes, bytes: state_bytes };
            let (buffers, shape) = (&[(0, tensor), (0, state)], [tensor.bytes / self.dtype.size()]);
            let at = Addresses { buffers, uniforms: 0, scratch: (scratch.address + seat * seat_bytes) as i64 };
            // SAFETY: the caller vouches for the tensor. Each part has a state, and each seat scratch, of its own.
            let outcome = unsafe { self.code.run_on_parts(&shape, iter::once((Some(elements.clone()), at)), None) };
            if let Err(error) = outcome {
                failure.get_or_init(|| error);
            }
        };
        run_parts(pool, [threads, parts.len()], worth_waking, || machine.suits_this_thread(), reduce)?;
        failure.into_inner().map_or(Ok(words), Err)
    }

    /// The state of consecutive subtrees of one size, of which the last may be incomplete.
    fn merge(&self, states: &[&[u64]]) -> Vec<Scalar> {
        let identity = &self.reducer.identity;
        match *states {
            [] => identity.clone(),
            [words] => identity.iter().zip(words).map(|(like, &bits)| Scalar::from_bits(like.ty, bits)).collect(),
            _ => {
                let (earlier, later) = states.split_at(states.len().next_power_of_two() / 2);
                self.reducer.merge.evaluate(&[self.merge(earlier), self.merge(later)].concat())
            }
        }
    }
}
