//! Tensor and matrix files. Their kind is told from their first bytes, whatever their name.

mod contents;
mod matrix_market;
pub mod npy;
mod npz;
pub mod replace;
mod safetensors;
mod scipy_sparse;
mod sharded;
mod tensor;
mod tensor_file;

use std::fs;
use std::path::Path;

use anyhow::Result;

pub use self::tensor::{ElementType, Tensor};
pub use self::tensor_file::TensorFile;
use crate::csr::Csr;

/// Reads a Matrix Market file, plain or compressed with gzip, or a sparse matrix that SciPy saved as .npz.
pub fn read_matrix(path: &Path) -> Result<Csr> {
    let check_start = |start: &[u8]| if npz::is_zip(start) { Ok(()) } else { matrix_market::check_start(start) };
    let contents = contents::map_or_read(path, check_start)?;
    if npz::is_zip(&contents) {
        scipy_sparse::read(&npz::Archive::new(contents)?)
    } else {
        matrix_market::read(&contents)
    }
}

pub fn is_same(a: &Path, b: &Path) -> bool {
    fs::canonicalize(a).is_ok_and(|a| fs::canonicalize(b).is_ok_and(|b| a == b))
}

/// Some editors put one before a text in UTF-8.
fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
