//! Turns wgpu's errors, which panic unless they are caught, into failures.

use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};

use crate::Failure;

/// Runs `work`. If wgpu finds it invalid, that is a failure of the kind `invalid`.
pub(super) fn catch<T>(
    device: &wgpu::Device,
    what: &str,
    invalid: fn(String) -> Failure,
    work: impl FnOnce() -> T,
) -> Result<T, Failure> {
    let scopes = [Validation, Internal, OutOfMemory].map(|filter| device.push_error_scope(filter));
    let result = work();
    // All are popped, the innermost first. A lack of memory goes first too, since it makes later calls invalid.
    let errors = scopes.into_iter().rev().map(|scope| pollster::block_on(scope.pop()));
    let Some(error) = errors.fold(None, Option::or) else { return Ok(result) };
    let cause = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    let kind = match error {
        wgpu::Error::OutOfMemory { .. } => Failure::Memory,
        wgpu::Error::Internal { .. } => Failure::Device,
        wgpu::Error::Validation { .. } => invalid,
    };
    Err(kind(format!("wgpu could not {what}: {cause}")))
}

pub(super) fn lost() -> Failure {
    Failure::Device("the wgpu device is lost".to_owned())
}
