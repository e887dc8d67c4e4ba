//! The GPU target. Internal to foldsmith: nothing here is a stable API.
//!
//! [`kernels`] spell a plan and a reducer in the subgroup [`ir`], with the [`blocks`]. A [`Launch`] of one goes to a
//! back end: [`ptx`] text for the CUDA driver, [`hip`] text for AMD's compiler, [`wgsl`] text for wgpu, or the [`interpret`]er.

pub mod blocks;
#[cfg(feature = "cuda")]
pub mod cuda;
pub mod hip;
pub mod interpret;
pub mod ir;
pub mod kernels;
mod launch;
pub mod ptx;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod start;
#[cfg(feature = "wgpu")]
pub mod webgpu;
pub mod wgsl;

pub use launch::{Binding, Failure, Launch, Shader, Staged};
