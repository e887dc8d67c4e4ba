//! Turns the vector IR into machine code, and runs it. Internal to foldsmith: nothing here is a stable API.
//!
//! Emitting needs an [`Isa`], and works on every host. Executing needs a [`Runnable`]: proof that this host has it.

mod aarch64;
mod allocate;
mod code;
mod constants;
mod cranelift;
mod float_mode;
mod isa;
mod module;
mod pages;
mod x64;

pub use aarch64::sve::VectorLength;
pub use code::MachineCode;
pub use float_mode::DefaultFloatMode;
pub use isa::{Isa, Runnable};
pub use module::Module;
