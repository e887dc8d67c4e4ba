//! Runs kernels of [`Target::Wgpu`](crate::Target::Wgpu) on the caller's device, buffers and command encoder.
