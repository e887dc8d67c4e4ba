//! Tensor reductions, through the public API. `docs/architecture.md` lists the environment variables that steer the run.

#[path = "../support/mod.rs"]
mod support;

mod aligned;
mod case;
mod layouts;
mod random;

mod accuracy;
#[cfg(feature = "ndarray")]
mod arrays;
mod crew;
mod dynamic;
mod equal_bits;
mod errors;
mod extremes;
mod float_mode;
mod guard_pages;
mod huge;
mod independence;
mod known_faults;
mod memory_order;
mod pools;
mod range;
mod reference_checks;
mod skip_nan;
#[cfg(all(target_arch = "aarch64", target_os = "linux"))]
mod vector_length;
mod views;
