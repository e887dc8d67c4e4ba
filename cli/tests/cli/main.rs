//! The command as users run it, on files written here byte by byte.

mod bad_files;
mod gpu;
mod manual;
mod matrix_market;
mod reduce;
mod reports;
mod saving;
mod spmv;
mod support;
