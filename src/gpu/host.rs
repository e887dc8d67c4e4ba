//! Runs a program's launches on copies of host memory.

use foldsmith_gpu::{Launch, Staged};

use super::backend;
use crate::buffer::{Buffer, Buffers, Region};
use crate::error::Error;
use crate::program::Signature;
use crate::target::Target;

/// Host buffers, at addresses with the alignment that their kernels are to assume.
pub(crate) fn as_copied(target: Target, buffers: &[Buffer]) -> Buffers {
    let is_mimicked = backend(target).capabilities().mimics_host_alignment;
    let copied =
        |&(space, region): &Buffer| (space, if is_mimicked { region } else { Region { address: 0, ..region } });
    buffers.iter().map(copied).collect()
}

/// # Safety
/// The buffers must be host memory that the signature has accepted for the shape, and the launches must be that call's.
pub(crate) unsafe fn run_on_host(
    target: Target,
    launches: &[Launch],
    (signature, shape): (&Signature, &[usize]),
    buffers: &[Buffer],
    scratch_bytes: usize,
) -> Result<(), Error> {
    let (read, written) = buffers.split_at(signature.inputs);
    // SAFETY: the caller's promise.
    let mut memories: Vec<Staged> = read.iter().map(|(_, input)| Staged::Input(unsafe { input.as_slice() })).collect();
    memories.extend(written.iter().map(|(_, output)| Staged::Output(output.bytes)));
    memories.push(Staged::Scratch(scratch_bytes));
    // SAFETY: the memories are those that the launches were fitted to.
    let results = unsafe { backend(target).run(launches, &memories) }?;
    for (((_, output), array), bytes) in written.iter().zip(signature.outputs()).zip(results) {
        // SAFETY: the caller's promise.
        unsafe { output.scatter(&array.dims_at(shape).collect::<Vec<_>>(), &bytes) };
    }
    Ok(())
}
