//! Runs kernels through wgpu.
