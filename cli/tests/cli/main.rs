//! The command as users run it, on files written here byte by byte, and on those of `../files`.

mod bad_files;
mod bench;
#[cfg(target_os = "linux")]
mod cgroup;
mod gpu;
mod manual;
mod matrix_market;
mod npz;
mod reduce;
mod reports;
mod saving;
mod sharded;
mod spmv;
mod support;
