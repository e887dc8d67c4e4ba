//! How the library behaves in a host's process. What these tests look at is shared by a whole process, so each gets its own.

mod alone;
mod cache;
#[cfg(all(target_os = "linux", feature = "cuda"))]
mod cuda_driver;
#[path = "../support/float_mode.rs"]
mod float_mode;
#[cfg(target_os = "linux")]
mod forks;
mod inspection;
mod kinds;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod modes;
#[cfg(target_os = "linux")]
mod refusals;
mod target_choice;
#[cfg(target_os = "linux")]
mod threads;
