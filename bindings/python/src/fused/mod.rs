//! Fused kernels: those that are traced from Python functions, and the layers.

pub mod attention;
pub mod call;
pub mod compiled;
pub mod formula;
pub mod layers;
pub mod logprobs;
pub mod matmul;
pub mod node;
pub mod number;
pub mod topk;
