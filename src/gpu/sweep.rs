//! The arguments that the kernel of any sweep takes, plain or fused.

use foldsmith_balancer::Columns;
use foldsmith_balancer::grid::{Sizes, Sweep};
use foldsmith_gpu::Binding;

/// The buffer for each word of states that lie `skip` bytes further into `memory` than planned.
pub(super) fn stored_columns(
    Columns { offset, pitch }: Columns,
    words: usize,
    memory: usize,
    skip: usize,
) -> Vec<Binding> {
    (0..words).map(|word| Binding { memory, offset: skip + offset + word * pitch, bytes: pitch }).collect()
}

/// A kernel's first parameters.
pub(super) fn given_sizes(sweep: &Sweep, sizes: &Sizes<isize>) -> Vec<u64> {
    let all = sizes.to_vec().into_iter().zip(sweep.known_sizes().to_vec());
    all.filter(|(_, known)| known.is_none()).map(|(size, _)| size as u64).collect()
}
