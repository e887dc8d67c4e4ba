//! Calls that the host's own workers share.

use crate::arguments::{create, destroy, required};
use crate::kernel::Kernel;
use crate::resources::Resources;
use crate::run::Call;
use crate::status::{Failure, Status, contained, guard};
use crate::tensor::Tensor;

/// The meeting place of workers that each run part `i` of `n`.
pub struct Crew(foldsmith::Crew<Failure>);

/// Makes a crew of 1 to 65,536 parts, for any number of calls of any kernels. It starts no thread.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_crew_new(parts: usize, crew: Option<&mut *mut Crew>) -> Status {
    create(crew, "crew", || Ok(Crew(foldsmith::Crew::new(parts)?)))
}

/// Runs one part of the crew's next call. Every part must come to every call, in the same order and with the same
/// arguments. They may come at once, one after another or in any order.
///
/// The inputs must be ready before the first part arrives. As soon as any part returns, the whole call is done, as
/// after `foldsmith_run`. All parts get the same status and message. `parallel_for` is not used.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_run_part(
    crew: Option<&Crew>,
    part: usize,
    kernel: Option<&Kernel>,
    inputs: *const Tensor,
    input_count: usize,
    outputs: *const Tensor,
    output_count: usize,
    resources: *const Resources,
) -> Status {
    // SAFETY: the rule for pointers.
    let call = || unsafe { Call::new(kernel, (inputs, input_count), (outputs, output_count), resources) };
    guard(|| required(crew, "crew")?.0.run_part(part, |pool| contained(|| call()?.run(Some(pool)))))
}

/// Frees a crew, or nothing for NULL. Every part must have returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_crew_free(crew: *mut Crew) {
    // SAFETY: the rule for pointers.
    unsafe { destroy(crew) }
}
