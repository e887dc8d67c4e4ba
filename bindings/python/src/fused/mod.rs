//! Fused kernels: those that are traced from Python functions, and the layers.

mod call;
pub mod compiled;
pub mod layers;
pub mod node;
mod number;
