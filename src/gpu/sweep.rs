//! The arguments that the kernel of any sweep takes, plain or fused.

use foldsmith_balancer::Columns;
use foldsmith_balancer::grid::{Sizes, Sweep};
use foldsmith_gpu::Binding;
use foldsmith_gpu::kernels::bind_columns;
use foldsmith_jit::scalar::Type;

/// The buffer for each word of states that lie `skip` bytes further into `memory` than planned.
/// The buffers of the stored states that a sweep reads and writes, in that order, and its first parameters. The states
/// lie in `memory`, from `skip` bytes on.
pub(super) fn sweep_arguments(
    sweep: &Sweep,
    sizes: &Sizes<isize>,
    state: &[Type],
    (memory, skip): (usize, usize),
) -> (Vec<Binding>, Vec<u64>) {
    let (mut buffers, mut parameters) = (Vec::new(), Vec::new());
    for Columns { offset, pitch } in [sweep.source, sweep.sink].into_iter().flatten() {
        let (columns, pitch) = bind_columns(state, Binding { memory, offset: skip + offset, bytes: pitch });
        buffers.extend(columns);
        parameters.extend(pitch);
    }
    let all = sizes.to_vec().into_iter().zip(sweep.known_sizes().to_vec());
    parameters.extend(all.filter(|(_, known)| known.is_none()).map(|(size, _)| size as u64));
    (buffers, parameters)
}
