//! foldsmith's kernels as custom ops of candle, for CPU tensors of any layout. They record no gradients.

mod layers;
mod reduce;
mod storage;

pub use foldsmith::Op;
pub use layers::{rms_norm, softmax};
pub use reduce::reduce;

/// As many as candle uses. It reads the environment each time that it is asked.
fn threads() -> usize {
    static THREADS: std::sync::LazyLock<usize> = std::sync::LazyLock::new(candle_core::utils::get_num_threads);
    *THREADS
}
