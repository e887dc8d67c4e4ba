//! Prints a kernel as WGSL.
