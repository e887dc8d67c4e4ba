//! Several programs that run as one kernel, on parts of the call's buffers and on temporary arrays in its scratch.

use std::slice;
use std::sync::{Arc, OnceLock};

use foldsmith_jit::scalar::Scalar;
use smallvec::SmallVec;

use super::{CallOptions, Executable};
use crate::buffer::{Buffer, Buffers, Region};
use crate::error::Error;
use crate::pool::{Pool, run_parts};
use crate::program::Array;

/// Temporary arrays start at multiples of this, as a GPU's storage bindings should.
pub(crate) const TEMPORARY_ALIGNMENT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Memory {
    /// One of the call's buffers.
    Buffer(usize),
    /// Scratch that the first steps write, and all jobs read.
    Shared,
    /// Scratch that each job has to itself.
    Own,
}

/// One call of a program. It takes the sequence's scalars, and has no dynamic axes.
pub(crate) struct Step {
    pub executable: Arc<Executable>,
    /// The lowest address of each of its buffers, in bytes from the start of a memory.
    pub places: SmallVec<[(Memory, usize); 6]>,
}

pub(crate) struct Sequence {
    first: Vec<Step>,
    /// No job writes what another touches.
    jobs: Vec<Vec<Step>>,
    /// The threads that take jobs. If there are several, the jobs' own steps have one each.
    threads: usize,
    // The scratch is the shared memory, and then for each thread its own memory and the scratch of its steps.
    shared_bytes: usize,
    own_bytes: usize,
    step_bytes: usize,
}

impl Sequence {
    /// The sizes of the memories must be multiples of [`TEMPORARY_ALIGNMENT`].
    pub fn new(first: Vec<Step>, jobs: Vec<Vec<Step>>, threads: usize, [shared_bytes, own_bytes]: [usize; 2]) -> Self {
        let steps = first.iter().chain(jobs.iter().flatten());
        let most = steps.map(|step| step.executable.scratch_bytes()).fold(0, usize::max);
        Self { first, jobs, threads, shared_bytes, own_bytes, step_bytes: most.next_multiple_of(TEMPORARY_ALIGNMENT) }
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.first.iter().chain(self.jobs.iter().flatten())
    }

    /// From an aligned address.
    pub fn aligned_scratch_bytes(&self) -> usize {
        self.shared_bytes + self.threads * (self.own_bytes + self.step_bytes)
    }

    /// At any alignment, on any target.
    pub fn scratch_bytes(&self) -> usize {
        self.aligned_scratch_bytes() + TEMPORARY_ALIGNMENT
    }

    /// The most threads of the CPU that a call uses.
    pub fn threads(&self) -> usize {
        self.steps().map(|step| step.executable.threads()).fold(self.threads, usize::max)
    }

    /// For a log.
    pub fn summary(&self) -> String {
        format!("{} step(s) in {} job(s)", self.steps().count(), self.jobs.len())
    }

    /// Where a seat's own memory starts in the scratch.
    fn own_offset(&self, seat: usize) -> usize {
        self.shared_bytes + seat * (self.own_bytes + self.step_bytes)
    }

    /// The memory that a place is in, as a position among the `buffers` or else the scratch, and its offset there.
    fn locate(&self, (memory, offset): (Memory, usize), buffers: usize, seat: usize) -> (usize, usize) {
        match memory {
            Memory::Buffer(buffer) => (buffer, offset),
            Memory::Shared => (buffers, offset),
            Memory::Own => (buffers, self.own_offset(seat) + offset),
        }
    }

    /// A step's buffers within those of the call, whose scratch is at the address `scratch`.
    fn buffers_of(&self, step: &Step, buffers: &[Buffer], scratch: usize, seat: usize) -> Buffers {
        let arrays = step.executable.signature.arrays.iter().zip(&step.places);
        let buffer = |(array, &place): (&Array, _)| {
            let (memory, offset) = self.locate(place, buffers.len(), seat);
            let address = buffers.get(memory).map_or(scratch, |(_, region)| region.address) + offset;
            (0, Region { dtype: array.dtype, address, bytes: array.span * array.dtype.size() })
        };
        arrays.map(buffer).collect()
    }

    /// # Safety
    /// As for [`CpuCode::run`](crate::cpu::CpuCode::run). Every step must stay within the memories.
    pub unsafe fn run(
        &self,
        buffers: &[Buffer],
        scalars: &[Scalar],
        scratch: usize,
        pool: Option<&dyn Pool>,
    ) -> Result<(), Error> {
        let run_steps = |steps: &[Step], seat: usize, pool: Option<&dyn Pool>| {
            steps.iter().try_for_each(|step @ Step { executable, .. }| {
                let start = std::ptr::with_exposed_provenance_mut(scratch + self.own_offset(seat) + self.own_bytes);
                // SAFETY: this part of the scratch is the seat's own.
                let own = unsafe { slice::from_raw_parts_mut(start, self.step_bytes) };
                let given = [executable.signature.inputs, executable.signature.outputs().len()];
                let mut options = CallOptions { shape: None, scratch: Some(own), pool };
                // SAFETY: passed on.
                unsafe {
                    executable.run(given, &mut self.buffers_of(step, buffers, scratch, seat), scalars, &mut options)
                }
            })
        };
        run_steps(&self.first, 0, pool)?;
        if self.threads == 1 {
            return self.jobs.iter().try_for_each(|job| run_steps(job, 0, pool));
        }
        let (failure, is_suited) = (OnceLock::new(), || self.jobs[0][0].executable.suits_this_thread());
        run_parts(pool, [self.threads, self.jobs.len()], true, is_suited, |seat, job| {
            run_steps(&self.jobs[job], seat, None).unwrap_or_else(|error| drop(failure.set(error)));
        })?;
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// The launches of all steps, for a call whose buffers have been checked. Only their alignment counts.
    #[cfg(feature = "gpu")]
    pub fn launches(&self, buffers: &[Buffer], scalars: &[Scalar]) -> Result<Vec<foldsmith_gpu::Launch>, Error> {
        let mut all = Vec::new();
        for step @ Step { executable, places } in self.steps() {
            let own = self.buffers_of(step, buffers, 0, 0);
            let mut launches = executable.launches(&executable.signature.space.bounds, &own, scalars)?.into_owned();
            for binding in launches.iter_mut().flat_map(|launch| &mut launch.buffers) {
                let place = places.get(binding.memory).copied().unwrap_or((Memory::Own, self.own_bytes));
                let (memory, offset) = self.locate(place, buffers.len(), 0);
                (binding.memory, binding.offset) = (memory, offset + binding.offset);
            }
            all.append(&mut launches);
        }
        Ok(all)
    }
}
